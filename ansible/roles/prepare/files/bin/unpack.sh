#!/bin/sh
# unpack NAME: fetch a pinned tar archive, unpack it afresh in the build folder, and print its top folder.
set -eu
name=$1
bin=$(dirname "$0")
folder=$(dirname "$bin")/build/$name

archive=$("$bin/fetch" "$name")
rm -rf "$folder"
mkdir -p "$folder"
tar --no-same-owner -xf "$archive" -C "$folder" >&2

set -- "$folder"/*
if [ $# -eq 1 ] && [ -d "$1" ]; then
    echo "$1"
else
    echo "$folder"
fi
