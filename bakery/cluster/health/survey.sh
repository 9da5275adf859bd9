#!/bin/bash
# Prints what a node's tools say of its health, and changes nothing.
# Each section is a command's output, and then a line with `@@`, the section's name and the command's exit code.
#   root     what stands before /sys, /dev and /run; may be empty
#   seconds  how long one command may take
: "${root?}" "${seconds:?}"
PATH=$PATH:/usr/sbin:/sbin
export LC_ALL=C

# A program that hangs in a driver cannot be killed, and would keep our output open. So `cat` stands in between.
limited() {
    timeout --signal=KILL "$seconds" "$@" 2>&1 | timeout $((seconds + 1)) cat
    return "${PIPESTATUS[0]}"
}

section() {
    local name=$1 status
    shift
    "$@"
    status=$?
    printf '\n@@ %s %s\n' "$name" "$status"
    return "$status"
}

# On EC2 this is the instance type. A container would see its host's.
product() {
    if [ ! -e "$root/run/.containerenv" ] && [ ! -e "$root/.dockerenv" ]; then
        cat "$root/sys/devices/virtual/dmi/id/product_name"
    fi
}

# Prints nothing if the user may not read it. The arguments stand before the command.
kernel_journal() {
    local lines
    lines=$(limited "$@" journalctl --dmesg --quiet --no-pager) && printf %s "$lines"
}

# The ring buffer may have lost old lines, and the journal may be missing, so both are read.
kernel_log() {
    local ring journal status
    ring=$(limited dmesg) || ring=$(limited sudo -n dmesg)
    status=$?
    journal=$(kernel_journal)
    [ -n "$journal" ] || journal=$(kernel_journal sudo -n)
    if [ "$status" != 0 ] && [ -z "$journal" ]; then
        echo "$ring"
        return "$status"
    fi
    printf '%s\n' "$ring" "$journal" | grep -aE 'NVRM|SXid'
    return 0
}

efa_module() {
    [ -d "$root/sys/module/efa" ] || modinfo efa >/dev/null
}

# The first section takes whatever the login has printed.
section login true
section product product
if section gpu-list limited nvidia-smi -L; then
    section gpu-report limited nvidia-smi -q
fi
section nvswitch test -e "$root/dev/nvidia-nvswitch0"
section kernel-log kernel_log
section efa-module efa_module
section programs command -v python3 iperf3 mpirun all_reduce_perf || true
