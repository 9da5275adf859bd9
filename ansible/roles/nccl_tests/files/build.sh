#!/bin/sh
# Compile nccl-tests with MPI. `bakery_compile` runs this in the top folder of the sources.
# Inputs, in the environment: DESTDIR, nccl_tests_gencode, nccl_tests_prefix, and cuda_home, which holds NCCL too.
set -eu
: "${DESTDIR:?}" "${nccl_tests_gencode?}" "${nccl_tests_prefix:?}" "${cuda_home:?}"

# Where mpi.h is differs between Debian's Open MPI and AWS's.
mpi_includes=$(PATH=/usr/local/bin:$PATH mpicc --showme:incdirs)
mpi_home=$(dirname "${mpi_includes%% *}")
make -j"$(nproc)" MPI=1 MPI_HOME="$mpi_home" CUDA_HOME="$cuda_home" NCCL_HOME="$cuda_home" \
    NVCC_GENCODE="$nccl_tests_gencode"

prefix=$DESTDIR$nccl_tests_prefix
mkdir -p "$prefix/build"
install -m 0755 build/*_perf "$prefix/build/"
# Empty for releases before 2.17.4, which do not say.
grep -rhs 'define NCCL_TESTS_VERSION' src | sed -n '1s/.*"\(.*\)".*/\1/p' >"$prefix/VERSION"
