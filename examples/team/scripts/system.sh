#!/bin/bash
# Runs as root on the builder. The bake stops at the first command that fails.

# The gate measures with iperf3.
apt-get update --quiet
apt-get install --yes --quiet --no-install-recommends iperf3

# A data loader with many workers holds more files open than the default limit allows.
echo '* soft nofile 65536' >/etc/security/limits.d/90-team.conf
