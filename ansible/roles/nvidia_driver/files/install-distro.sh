#!/bin/sh
# Install Debian's packages of the driver, and show the compiler's errors if that fails. Prints `changed` if it installs.
# Inputs, in the environment: bakery_bin and nvidia_driver_flavour.
set -eu
: "${bakery_bin:?}" "${nvidia_driver_flavour:?}"

if [ "$nvidia_driver_flavour" = open ]; then
    modules=nvidia-open-kernel-dkms
else
    modules=nvidia-kernel-dkms
fi
if ! "$bakery_bin/packages" install $modules libcuda1 nvidia-smi nvidia-persistenced; then
    grep -hE 'error:|ERROR:' /var/lib/dkms/nvidia*/*/build/make.log | cut -c1-200 | tail -n 20 >&2
    exit 1
fi
