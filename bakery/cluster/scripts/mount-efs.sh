#!/bin/bash
# Mounts an EFS file system, now and at every boot.
#   address      of its mount target in this zone
#   mount_point  the folder to mount it on
: "${address:?}" "${mount_point:?}"
set -e

options=nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport,_netdev,nofail
sudo mkdir -p "$mount_point"
if ! grep -q " $mount_point " /etc/fstab; then
    echo "$address:/ $mount_point nfs4 $options 0 0" | sudo tee -a /etc/fstab
fi
mountpoint -q "$mount_point" || sudo mount "$mount_point"

# Only a new, empty one: the permissions of one in use are its owner's.
if [ -z "$(ls -A "$mount_point")" ]; then
    sudo chmod 1777 "$mount_point"
fi
