#!/bin/bash
# Sets $device, for the script that follows this one, to the network device that carries a node's traffic.
#   interface  the device that the user named; may be empty
#   address    the node's private address
: "${interface?}" "${address?}"
PATH=$PATH:/usr/sbin:/sbin

device=$interface
if [ -z "$device" ]; then
    device=$(ip -o -4 address | awk -v own="$address/" 'index($4, own) == 1 { print $2; exit }')
fi
if [ -z "$device" ]; then
    device=$(ip -4 route show default | awk '{ print $5; exit }')
fi
