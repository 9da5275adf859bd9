#!/bin/sh
# Hold the packages of the image's kernel, since drivers are built for it alone. Prints `changed` for a new hold.
# Inputs, in the environment: bakery_bin and bakery_packager.
set -eu
: "${bakery_bin:?}" "${bakery_packager:?}"
packages=$bakery_bin/packages

case $bakery_packager in
apt)
    flavour=$("$bakery_bin/kernel-flavour")
    "$packages" hold 'linux-image-*' 'linux-headers-*' 'linux-modules-*' "linux-$flavour"
    ;;
dnf)
    name=$("$bakery_bin/kernel-package")
    "$packages" hold "$name" "$name-core" "$name-devel" "$name-headers" "$name-modules*" kernel-devel kernel-headers
    ;;
yum) "$packages" hold kernel kernel-devel ;;
esac
