#!/bin/sh
# Spread the files of the fabric manager's archive over the system, as NVIDIA's package would.
# NVIDIA's programs expect these very paths, and `copy` takes no patterns.
# Inputs, in the environment: bakery_bin, and done_marker, the file to make at the end.
set -eu
: "${bakery_bin:?}" "${done_marker:?}"

top=$("$bakery_bin/unpack" fabric_manager)
cd "$top"
install -m 0755 bin/* /usr/bin/
mkdir -p /usr/share/nvidia/nvswitch /usr/local/lib/nvidia
cp -r share/nvidia/nvswitch/. etc/*.cfg /usr/share/nvidia/nvswitch/
cp -P lib/libnvfm.so* /usr/local/lib/nvidia/
install -m 0644 systemd/nvidia-fabricmanager.service /etc/systemd/system/
touch "$done_marker"
