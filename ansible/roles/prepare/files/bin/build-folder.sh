#!/bin/sh
# build-folder GIB: make the folder in which roles compile, in memory if GIB is not 0.
set -eu
build=$(dirname "$(dirname "$0")")/build
if [ "$1" -eq 0 ]; then
    mkdir -p "$build"
elif [ -e /run/.containerenv ]; then
    # A container may not mount, but its /run is in memory already.
    mkdir -p /run/bakery-build
    ln -sfn /run/bakery-build "$build"
else
    mkdir -p "$build"
    mountpoint -q "$build" || mount -t tmpfs -o "size=$1g,mode=0755" tmpfs "$build"
fi
