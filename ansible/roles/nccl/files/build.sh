#!/bin/sh
# Compile NCCL. `bakery_compile` runs this in the top folder of the sources.
# Inputs, in the environment: DESTDIR, cuda_home, nccl_prefix and nccl_gencode. With an empty nccl_gencode, NCCL builds
# for its own default list of GPUs.
set -eu
: "${DESTDIR:?}" "${cuda_home:?}" "${nccl_prefix:?}" "${nccl_gencode?}"

make -j"$(nproc)" src.build CUDA_HOME="$cuda_home" ${nccl_gencode:+"NVCC_GENCODE=$nccl_gencode"}

mkdir -p "$DESTDIR$nccl_prefix/lib"
cp -r build/include "$DESTDIR$nccl_prefix/"
cp -P build/lib/libnccl.so* "$DESTDIR$nccl_prefix/lib/"
