#!/bin/sh
# kernel-package [PART]: on dnf and yum, print the package name of the image's kernel: kernel, kernel6.12 and so on.
# With PART, such as devel, print the name and version of that part of the same build.
set -eu
part=${1-}
bin=$(dirname "$0")
kernel=$("$bin/image-kernel")
name=$(rpm -qf --qf '%{NAME}\n' "/lib/modules/$kernel/kernel" | grep -oE '^kernel[0-9.]*' | head -n 1)
if [ -z "$name" ]; then
    echo "The kernel $kernel is not from one of the system's kernel packages. Use a base image whose kernel is." >&2
    exit 1
fi
if [ -z "$part" ]; then
    echo "$name"
    exit
fi

own=$name-$part-${kernel%.*}
# Early builds of kernel6.12 have their -devel and -headers under the names of 6.1.
shared=kernel-$part-${kernel%.*}
if [ "$name" = kernel ] || rpm --quiet -q "$own"; then
    echo "$own"
elif rpm --quiet -q "$shared"; then
    echo "$shared"
else
    offered=$("$bin/retry" dnf --quiet repoquery --queryformat '%{name}' "$shared")
    if [ -n "$offered" ]; then
        echo "$shared"
    else
        echo "$own"
    fi
fi
