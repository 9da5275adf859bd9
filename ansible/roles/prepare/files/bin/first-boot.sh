#!/bin/sh
# first-boot ID VERSION_ID: wait out the first boot, check the system, and see that Ansible has a Python.
set -eu
bin=$(dirname "$0")

# shellcheck disable=SC1091
. /etc/os-release
if [ "$ID $VERSION_ID" != "$1 $2" ]; then
    echo "The base image is $ID $VERSION_ID, but the recipe's os is $1 $2. Correct os or base." >&2
    exit 1
fi

# cloud-init may still be installing packages or writing their sources.
timeout 1200 sh -c 'until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done' ||
    { echo "cloud-init did not finish on the base image." >&2 && exit 1; }

if [ -e "$bin/../packages/python.conda" ] && [ ! -x /opt/bakery/python/bin/python3 ]; then
    "$bin/conda-env" python /opt/bakery/python
fi

setsid flock "$bin/prefetch" sh "$bin/prefetch" </dev/null >/dev/null 2>&1 &
