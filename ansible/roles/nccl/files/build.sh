#!/bin/sh
# Compile NCCL, and replace what is in its prefix.
# Inputs, in the environment: bakery_bin, cuda_home, nccl_prefix, nccl_gencode, and done_marker, the file to make at
# the end. With an empty nccl_gencode, NCCL builds for its own default list of GPUs.
set -eu
: "${bakery_bin:?}" "${cuda_home:?}" "${nccl_prefix:?}" "${nccl_gencode?}" "${done_marker:?}"

"$bakery_bin/build-tools" python3
# The build learns CUDA's version through `which`, which Amazon Linux's container images lack.
command -v which >/dev/null || "$bakery_bin/build-tools" which
top=$("$bakery_bin/unpack" nccl)
cd "$top"
make -j"$(nproc)" src.build CUDA_HOME="$cuda_home" ${nccl_gencode:+"NVCC_GENCODE=$nccl_gencode"}

rm -rf "$nccl_prefix"
mkdir -p "$nccl_prefix/lib"
cp -r build/include "$nccl_prefix/"
cp -P build/lib/libnccl.so* "$nccl_prefix/lib/"
touch "$done_marker"
