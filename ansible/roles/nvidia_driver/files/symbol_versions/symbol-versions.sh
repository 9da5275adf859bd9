#!/bin/sh
# symbol-versions.sh KERNEL: print the Module.symvers of NVIDIA's driver for this kernel.
# They are read from the module that the kernel loads, and kept nowhere, so no later build can get stale ones.
set -eu
kernel=$1
PATH=$PATH:/usr/sbin:/sbin

# Debian renames the module's file.
for name in nvidia nvidia-current-open nvidia-current; do
    module=$(modinfo -k "$kernel" -F filename $name 2>/dev/null) || continue
    vermagic=$(modinfo -F vermagic "$module") || continue
    # A link in weak-updates is to another kernel's module, which DKMS is about to replace.
    case $module in */weak-updates/*) continue ;; esac
    # kmod before 26 lacks this option, and then there is no line.
    versions=$(modprobe --show-exports "$module" |
        awk -v OFS='\t' '$2 ~ /^nvidia_p2p_/ { print $1, $2, "nvidia", "EXPORT_SYMBOL", "" }')
    [ -n "$versions" ] || continue
    # Of a module without its local symbols kmod gives zeros, which a kernel that compares versions would refuse.
    case "$vermagic $versions" in
    *modversions*0x00000000*) continue ;;
    esac
    echo "$versions"
    exit 0
done

# For a new kernel, DKMS builds efa_nv_peermem before the driver. Then only a compile can tell the versions.
# The runfile's sources have the modules at their top, and those of open-gpu-kernel-modules in kernel-open.
marker=$(find /usr/src/*nvidia-*/ -maxdepth 3 -path '*/nvidia/nv-p2p.c' | sort -V | tail -n 1)
if [ -z "$marker" ]; then
    echo "The kernel $kernel has no NVIDIA driver to read, and /usr/src has no sources of one." >&2
    exit 1
fi
modules=${marker%/nvidia/nv-p2p.c}
cd "${modules%/kernel-open}"
unset MAKEFLAGS MAKELEVEL # those of the make that called us, whose job server would not reach this one
make KERNEL_UNAME="$kernel" clean >&2
make KERNEL_UNAME="$kernel" -j"$(nproc)" >&2
cat "$modules/Module.symvers"
