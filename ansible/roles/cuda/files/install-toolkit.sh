#!/bin/sh
# Install NVIDIA's full toolkit, without the driver that it bundles, and show its log if that fails.
# Inputs, in the environment: bakery_bin, bakery_build, and done_marker, the file to make at the end.
set -eu
: "${bakery_bin:?}" "${bakery_build:?}" "${done_marker:?}"

runfile=$("$bakery_bin/fetch" cuda)
"$bakery_bin/build-tools" libxml2
if ! sh "$runfile" --silent --toolkit --tmpdir="$bakery_build"; then
    tail -n 30 /var/log/cuda-installer.log >&2
    exit 1
fi
touch "$done_marker"
