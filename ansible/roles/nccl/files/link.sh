#!/bin/sh
# Make our NCCL the only one in /usr/local/cuda, where builds and launchers look.
# Inputs, in the environment: nccl_prefix, and done_marker, the file to make at the end.
set -eu
: "${nccl_prefix:?}" "${done_marker:?}"
home=/usr/local/cuda

mkdir -p $home/include $home/lib64
[ -e $home/lib ] || ln -s lib64 $home/lib
rm -rf $home/include/nccl* $home/lib64/libnccl.so* $home/lib64/libnccl_static.a $home/lib/libnccl.so*
cp -rs "$nccl_prefix"/include/nccl* $home/include/
ln -s "$nccl_prefix"/lib/libnccl[._]* $home/lib64/
# A base image may have a lib folder of its own.
[ -L $home/lib ] || ln -sf "$nccl_prefix"/lib/libnccl[._]* $home/lib/
touch "$done_marker"
