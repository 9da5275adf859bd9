#!/bin/sh
# Describes this node: its kernel, and the free space of each folder in /etc/node-report.mounts.
set -e
echo "node-report 1.0"
uname -sr
xargs df -h --output=file,avail </etc/node-report.mounts
