#!/bin/sh
# build-folder GIB: make the folder in which roles compile, in memory if GIB is not 0. Prints `changed` if it did.
set -eu
gib=$1
build=$(dirname "$(dirname "$0")")/build

if [ "$gib" -eq 0 ]; then
    [ ! -d "$build" ] || exit 0
    mkdir -p "$build"
elif [ -e /run/.containerenv ]; then
    [ ! -d "$build" ] || exit 0
    # A container may not mount, but its /run is in memory already.
    mkdir -p /run/bakery-build
    ln -sfn /run/bakery-build "$build"
else
    ! mountpoint -q "$build" || exit 0
    mkdir -p "$build"
    mount -t tmpfs -o "size=${gib}g,mode=0755" tmpfs "$build"
fi
echo changed
