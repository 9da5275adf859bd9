#!/bin/bash
# Prints those of the capabilities in the array `asked` that this instance lacks, one on each line.
declare -a asked

in_container() {
    [ -e /run/.containerenv ]
}

# has_device DEVICE_FILE PCI_FIELD PCI_ID
# A container sees the host's PCI devices, but can use only those whose device files it was given.
has_device() {
    if in_container; then
        [ -e "$1" ]
    else
        grep -qs "$3" /sys/bus/pci/devices/*/"$2"
    fi
}

has() {
    case $1 in
    gpu) has_device /dev/nvidiactl vendor 0x10de ;;
    efa) has_device /dev/infiniband/uverbs0 device 0xefa ;;
    kernel) ! in_container ;;
    modules) ls -d /lib/modules/*/kernel ;;
    memlock) sudo sh -c 'ulimit -l unlimited' ;;
    esac
}

for capability in "${asked[@]}"; do
    has "$capability" >/dev/null 2>&1 || echo "$capability"
done
