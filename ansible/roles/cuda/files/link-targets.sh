#!/bin/sh
# Link each header and library of conda-forge's CUDA into a folder, where NCCL's can join them. Only `targets` is
# linked: the env's own lib folder holds a libstdc++ that must stay off the loader's path.
# Inputs, in the environment: cuda_env, cuda_home, and done_marker, the file to make at the end.
set -eu
: "${cuda_env:?}" "${cuda_home:?}" "${done_marker:?}"
target=$(echo "$cuda_env"/targets/*)

mkdir -p "$cuda_home/include" "$cuda_home/lib64"
cp -rsf "$target/include/." "$cuda_home/include/"
cp -rsf "$target/lib/." "$cuda_home/lib64/"
touch "$done_marker"
