#!/bin/sh
# dkms-install NAME VERSION KERNEL: build and install /usr/src/NAME-VERSION, and show why if that fails.
# It keeps a module that is installed for that kernel, and else prints `changed`.
set -eu
name=$1
version=$2
kernel=$3
tree=/var/lib/dkms/$name/$version

if [ ! -e "$tree/source" ]; then
    dkms add -m "$name" -v "$version"
elif dkms status -m "$name" -v "$version" -k "$kernel" | grep ': installed'; then
    exit
fi
if ! dkms install -m "$name" -v "$version" -k "$kernel" --force; then
    tail -n 30 "$tree/build/make.log" >&2
    exit 1
fi
echo changed
