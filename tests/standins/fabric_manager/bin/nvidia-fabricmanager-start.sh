#!/bin/sh
[ "$*" != "--mode start" ] || exec /usr/bin/nv-fabricmanager -c /usr/share/nvidia/nvswitch/fabricmanager.cfg
