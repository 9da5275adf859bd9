#!/bin/sh
# first-boot ID VERSION_ID: check that /etc/os-release says so, wait out the first boot, see that Ansible has a
# Python, and start the downloads. It runs before Ansible.
set -eu
wanted="$1 $2"
bin=$(dirname "$0")

# shellcheck disable=SC1091
. /etc/os-release
if [ "$ID $VERSION_ID" != "$wanted" ]; then
    echo "The base image is $ID $VERSION_ID, but the recipe's os is $wanted. Correct os or base." >&2
    exit 1
fi

# cloud-init may still be installing packages or writing their sources. In the bake of a container nothing boots.
if [ -d /run/systemd/system ] && ! timeout 1200 sh -c 'until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done'; then
    echo "cloud-init did not finish on the base image." >&2
    exit 1
fi

if [ -e "$bin/../packages/python.conda" ] && [ ! -x /opt/bakery/python/bin/python3 ]; then
    "$bin/conda-env" python /opt/bakery/python
fi

# A recipe's `before` roles may set up a proxy or a CA, so the playbook starts the downloads after them.
if [ ! -e "$bin/../prefetch-later" ]; then
    # The clean-up waits for this lock.
    setsid flock --shared "$bin/prefetch" sh "$bin/prefetch" </dev/null >/dev/null 2>&1 &
fi
