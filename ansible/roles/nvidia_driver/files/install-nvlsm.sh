#!/bin/sh
# Spread the files of nvlsm's archive over the system, as NVIDIA's package would.
# NVIDIA's programs expect these very paths, and `copy` takes no patterns.
# Inputs, in the environment: bakery_bin, and done_marker, the file to make at the end.
set -eu
: "${bakery_bin:?}" "${done_marker:?}"

top=$("$bakery_bin/unpack" nvlsm)
cd "$top"
mkdir -p /opt/nvidia/nvlsm /usr/share/nvidia
cp -r sbin lib /opt/nvidia/nvlsm/
cp -r share/nvidia/nvlsm /usr/share/nvidia/
touch "$done_marker"
