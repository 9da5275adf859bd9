#!/bin/sh
# scratch-disk.sh DEVICE GIB: put /var/tmp/bakery on the builder's second volume, which the AMI leaves out.
# A snapshot of the root volume would hold every block that was ever written to it, also those of deleted files.
# DEVICE is the volume's name in EC2. Without that volume the bake goes on, on the root volume.
# It runs through sudo, before the upload. The clean-up's wipe.sh undoes it.
set -eu
device=$1
gib=$2
inputs=/var/tmp/bakery
unit=var-tmp-bakery.mount
sectors_in_a_gib=2097152
PATH=$PATH:/usr/sbin:/sbin

# Whether a disk has no partition, holder, file system or other signature. blkid exits 2 for that.
is_blank() {
    [ "$(lsblk --noheadings --output NAME "$1" | wc -l)" -eq 1 ] || return 1
    status=0
    blkid -p "$1" >/dev/null || status=$?
    [ $status -eq 2 ]
}

# On Xen the disk has EC2's name. On Nitro it is some NVMe disk, and not every system links that name to it.
blank_volumes() {
    for disk in /sys/block/*; do
        name=/dev/${disk##*/}
        if [ "$name" != "$device" ] && ! grep -qs '^Amazon Elastic Block Store' "$disk/device/model"; then
            continue
        fi
        if [ "$(cat "$disk/size")" -eq $((gib * sectors_in_a_gib)) ] && is_blank "$name"; then
            echo "$name"
        fi
    done
}

# As a unit, which can bring it back after a role reboots the builder.
start_mount() {
    cat >/etc/systemd/system/$unit <<UNIT
[Unit]
Description=The scratch disk of a bake

[Mount]
What=/dev/disk/by-uuid/$(blkid -p -o value -s UUID "$1")
Where=$inputs

[Install]
WantedBy=local-fs.target
UNIT
    udevadm trigger --action=change --sysname-match="${1##*/}"
    systemctl daemon-reload
    # systemd refuses it where /var/tmp is a link, and a hardened base may forbid ext4.
    if ! systemctl start $unit; then
        rm /etc/systemd/system/$unit
        systemctl daemon-reload
        return 1
    fi
}

mkdir -p $inputs
# shellcheck disable=SC2046
set -- $(blank_volumes)
# Of two, one is the base image's own, and must not be formatted.
if [ $# -ne 1 ]; then
    echo "There are $# blank volumes of $gib GiB, not 1, so the build trees stay on the root volume."
elif ! mkfs.ext4 -q -m 0 "$1" </dev/null; then
    echo "$1 could not be formatted, so the build trees stay on the root volume."
elif ! start_mount "$1"; then
    echo "$1 could not be mounted, so the build trees stay on the root volume."
else
    systemctl --quiet enable $unit
    echo "The build trees go on $1, which the image leaves out."
    # Envs are hard links to micromamba's cache. From another disk they would be copies, and would share no package.
    mkdir -p $inputs-mamba
    ln -s $inputs-mamba $inputs/mamba
fi
chmod 0755 $inputs
install -d -o "$SUDO_USER" -m 0700 $inputs/upload
