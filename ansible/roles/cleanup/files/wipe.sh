#!/bin/sh
# Remove what belongs to the builder and not to the image.
# A folder that could hold packages is also listed in left_out.py, so that the inventory leaves it out.
# Inputs, in the environment: bakery_inputs, bakery_bin, bakery_build, and bakery_container (true or false).
set -eu
: "${bakery_inputs:?}" "${bakery_bin:?}" "${bakery_build:?}" "${bakery_container:?}"

cloud_init_is_off() {
    [ -e /etc/cloud/cloud-init.disabled ] || ! command -v cloud-init >/dev/null ||
        systemctl is-enabled cloud-final.service 2>/dev/null | grep -qE '^(disabled|masked)$' ||
        systemctl is-enabled cloud-init.service 2>/dev/null | grep -q '^masked$' ||
        systemctl is-enabled cloud-init-network.service 2>/dev/null | grep -q '^masked$'
}

# Without cloud-init, an instance of the image would get neither a key nor a time limit.
if ! $bakery_container && cloud_init_is_off; then
    echo "cloud-init is disabled or removed, so the image's instances would get no key and no time limit." >&2
    echo "Leave it on in the image. To turn it off on a cluster's nodes, use --setup." >&2
    exit 1
fi

# Wait for the work in the background, which would bring the folder back.
if [ -e "$bakery_bin/prefetch" ]; then
    flock "$bakery_bin/prefetch" true
fi
if mountpoint -q "$bakery_build"; then
    umount "$bakery_build"
fi
# The role local_kernel has replaced uname, unless an upgrade has put it back.
if grep -qF "$bakery_inputs/uname" /usr/bin/uname; then
    mv "$bakery_inputs/uname" /usr/bin/uname
fi
# The scratch disk. Lazily, since a program that a role has left running may still use it.
if [ -e /etc/systemd/system/var-tmp-bakery.mount ]; then
    rm /etc/systemd/system/var-tmp-bakery.mount /etc/systemd/system/local-fs.target.wants/var-tmp-bakery.mount
    rmdir --ignore-fail-on-non-empty /etc/systemd/system/local-fs.target.wants
    umount --lazy "$bakery_inputs"
fi
rm -rf "$bakery_inputs"

rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id /var/lib/systemd/random-seed
# DKMS makes a signing key, and will make another.
rm -f /var/lib/dkms/mok.* /var/lib/shim-signed/mok/MOK.*
: >/etc/machine-id
for home in /root /home/*; do
    rm -rf "$home/.ssh/authorized_keys" "$home/.ssh/known_hosts" "$home/.bash_history" \
        "$home/.cache/pip" "$home/.cache/uv" "$home/.conda/pkgs"
    # Mitogen removes this task's folder itself, and logs an error if it is gone.
    if [ -d "$home/.ansible" ]; then
        find "$home/.ansible" -mindepth 1 -maxdepth 2 \
            ! -path "$home/.ansible/tmp" ! -name 'ansible_mitogen_runner_*' -prune -exec rm -rf {} +
    fi
    # With these, ncluster would skip its set-up.
    rm -f "$home/_ncluster_install_script" "$home/_ncluster_initialized"
done

# cloud-init must take the next boot for a first one. That also drops this instance's user data.
rm -rf /var/lib/cloud/instance /var/lib/cloud/instances /var/lib/cloud/data /var/lib/cloud/sem
# The builder's deadline goes on under /run, and cloud-init would set it again after a reboot.
rm -rf /var/lib/bakery-limit /var/lib/bakery-deadline-* /etc/systemd/system/bakery-limit.service \
    /etc/systemd/system/sysinit.target.wants/bakery-limit.service
rm -f /etc/netplan/50-cloud-init.yaml /var/lib/dhcp/*.leases /var/lib/dhclient/*.lease*

rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb /var/cache/dnf/* /var/cache/yum/* \
    /opt/conda/pkgs/* /var/log/journal/*
find /var/log -type f \( -name '*.gz' -o -name '*.[0-9]' \) -delete -o -type f -exec truncate -s 0 {} +
# The module that runs this script removes its own payload.
find /tmp /var/tmp -mindepth 1 -maxdepth 1 ! -name 'systemd-private-*' ! -name 'ansible_*_payload_*' -exec rm -rf {} +

# Each layer would hold another copy.
if $bakery_container; then
    rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old
fi

# A spot builder is imaged while it runs.
if [ ! -e /run/.containerenv ]; then
    sync
fi
