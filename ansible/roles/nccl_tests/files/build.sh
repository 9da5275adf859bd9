#!/bin/sh
# Compile nccl-tests with MPI, and replace what is in its prefix.
# Inputs, in the environment: nccl_tests_sources (the top folder), nccl_tests_gencode, nccl_tests_prefix, and
# cuda_home, which holds NCCL too.
set -eu
: "${nccl_tests_sources:?}" "${nccl_tests_gencode?}" "${nccl_tests_prefix:?}" "${cuda_home:?}"
cd "$nccl_tests_sources"

# Where mpi.h is differs between Debian's Open MPI and AWS's.
mpi_includes=$(PATH=/usr/local/bin:$PATH mpicc --showme:incdirs)
mpi_home=$(dirname "${mpi_includes%% *}")
make -j"$(nproc)" MPI=1 MPI_HOME="$mpi_home" CUDA_HOME="$cuda_home" NCCL_HOME="$cuda_home" \
    NVCC_GENCODE="$nccl_tests_gencode"

rm -rf "$nccl_tests_prefix"
mkdir -p "$nccl_tests_prefix/build"
install -m 0755 build/*_perf "$nccl_tests_prefix/build/"
# Empty for releases before 2.17.4, which do not say.
grep -rhs 'define NCCL_TESTS_VERSION' src | sed -n '1s/.*"\(.*\)".*/\1/p' >"$nccl_tests_prefix/VERSION"
