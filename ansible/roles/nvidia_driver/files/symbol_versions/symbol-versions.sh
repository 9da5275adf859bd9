#!/bin/sh
# symbol-versions.sh KERNEL: print the Module.symvers of NVIDIA's driver for this kernel.
# They are read from the module that the kernel loads, and kept nowhere, so no later build can get stale ones.
set -eu
kernel=$1
PATH=$PATH:/usr/sbin:/sbin

# Debian renames the module's file.
for name in nvidia nvidia-current-open nvidia-current; do
    module=$(modinfo -k "$kernel" -F filename $name 2>/dev/null) || continue
    # A link in weak-updates is to another kernel's module, which DKMS is about to replace.
    [ "$(modinfo -F vermagic "$module" | cut -d ' ' -f 1)" = "$kernel" ] || continue
    # kmod before 26 lacks this option, and then there is no line.
    if modprobe --show-exports "$module" |
        awk -v OFS='\t' '$2 ~ /^nvidia_p2p_/ { print $1, $2, "nvidia", "EXPORT_SYMBOL", "" }' | grep .; then
        exit 0
    fi
done

# For a new kernel, DKMS builds efa_nv_peermem before the driver. Then only a compile can tell the versions.
marker=$(find /usr/src/*nvidia-*/nvidia -maxdepth 1 -name nv-p2p.c | sort -V | tail -n 1)
if [ -z "$marker" ]; then
    echo "The kernel $kernel has no NVIDIA driver to read, and /usr/src has no sources of one." >&2
    exit 1
fi
cd "${marker%/nvidia/nv-p2p.c}"
unset MAKEFLAGS MAKELEVEL # those of the make that called us, whose job server would not reach this one
make KERNEL_UNAME="$kernel" clean >&2
make KERNEL_UNAME="$kernel" -j"$(nproc)" >&2
cat Module.symvers
