#!/bin/sh
# dkms-install NAME VERSION KERNEL: build and install /usr/src/NAME-VERSION, and show why if that fails.
set -eu
dkms add -m "$1" -v "$2"
dkms install -m "$1" -v "$2" -k "$3" --force && exit
tail -n 30 "/var/lib/dkms/$1/$2/build/make.log" >&2
exit 1
