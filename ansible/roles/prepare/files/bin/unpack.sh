#!/bin/sh
# unpack NAME: fetch an archive, unpack it in the build folder, and print its top folder.
set -eu
bin=$(dirname "$0")
archive=$("$bin/fetch" "$1")
folder=$(dirname "$bin")/build/$1
rm -rf "$folder"
mkdir -p "$folder"
tar --no-same-owner -xf "$archive" -C "$folder" >&2
set -- "$folder"/*
if [ $# -eq 1 ] && [ -d "$1" ]; then echo "$1"; else echo "$folder"; fi
