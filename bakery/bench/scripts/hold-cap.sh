#!/bin/bash
# Caps a device's outgoing traffic, prints `ready`, and removes the cap when this script is ended.
#   device       the network device
#   rate_bits    the cap, in bits a second
#   burst_bytes  how much may pass at once
: "${device:?}" "${rate_bits:?}" "${burst_bytes:?}"
handle=ba4e:

# The traps come first, so that there is no moment at which a signal would leave the cap behind.
trap 'sudo tc qdisc del dev "$device" root handle "$handle"' EXIT
trap exit TERM HUP PIPE
if ! sudo tc qdisc add dev "$device" root handle "$handle" \
    tbf rate "${rate_bits}bit" latency 400ms burst "$burst_bytes"; then
    trap - EXIT
    exit 1
fi
echo ready

# bash runs a trap at once during `wait`, but only after a command in the foreground has ended.
sleep infinity &
wait
