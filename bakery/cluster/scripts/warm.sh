#!/bin/bash
# Reads the root volume once: one that is made from a snapshot fetches each block from S3 on its first read.
# It takes no inputs.
set -e

device=$(findmnt -no SOURCE /)
if [ ! -b "$device" ]; then
    echo "The root is not on a block device, so there is nothing to warm." >&2
    exit 0
fi

part_mib=256
last_mib=$((($(sudo blockdev --getsize64 "$device") - 1) / 1024 / 1024))
seq 0 $part_mib $last_mib |
    sudo xargs -P 32 -I START dd if="$device" of=/dev/null bs=1M count=$part_mib skip=START iflag=direct status=none
