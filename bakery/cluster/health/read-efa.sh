#!/bin/bash
# Prints a line `PATH:VALUE` for the PCI id, port state and counters of each RDMA device.
#   root  what stands before /sys, /dev and /run; may be empty
: "${root?}"

cd "$root/sys/class/infiniband" 2>/dev/null || exit 0
# A container sees its host's devices, which are not its own unless it has their device files too.
if [ -e "$root/run/.containerenv" ] && [ ! -d "$root/dev/infiniband" ] && [ "$(stat -f -c %T .)" = sysfs ]; then
    exit 0
fi
for device in *; do
    [ -d "$device" ] || continue
    echo "$device/present:yes"
    grep -sH . "$device"/device/device "$device"/ports/*/{state,phys_state} "$device"/ports/*/hw_counters/*
done
exit 0
