#!/bin/sh
# dkms-install NAME VERSION KERNEL: build and install /usr/src/NAME-VERSION, and show why if that fails.
# It builds once in a bake, and then prints `changed`. A build that came with the base image is replaced, since it
# may be for another driver.
set -eu
name=$1
version=$2
kernel=$3
tree=/var/lib/dkms/$name/$version
marker=$(dirname "$0")/../dkms-$name-$version-$kernel.done

if [ -e "$marker" ]; then
    exit
fi
if dkms status -m "$name" -v "$version" -k "$kernel" | grep -E ': (built|installed)'; then
    dkms remove -m "$name" -v "$version" -k "$kernel"
fi
if [ ! -e "$tree/source" ]; then
    dkms add -m "$name" -v "$version"
fi
if ! dkms install -m "$name" -v "$version" -k "$kernel" --force; then
    tail -n 30 "$tree/build/make.log" >&2
    exit 1
fi
touch "$marker"
echo changed
