#!/bin/sh
# image-kernel [--newest]: print the release of the kernel that the image boots, or of the newest that it holds.
# A container runs the host's kernel and may hold another. If it holds none, this prints nothing.
set -eu
if [ "${1-}" != --newest ] && [ ! -e /run/.containerenv ]; then
    exec uname -r
fi
for folder in /lib/modules/*/kernel; do
    if [ -d "$folder" ]; then
        basename "${folder%/kernel}"
    fi
done | sort -V | tail -n 1
