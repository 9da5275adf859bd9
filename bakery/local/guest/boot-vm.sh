#!/bin/sh
# The first process of a virtual machine. It does for the instance what Podman does for a container.
# Its inputs are the files hostname, meta-data and user-data in its own folder.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
lent=$(dirname "$0")

# QEMU's user network always has these addresses, and the local bases have no DHCP client.
modprobe -a virtio_pci virtio_net
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2
ip route add unreachable 169.254.0.0/16

cp "$lent/hostname" /etc/hostname
printf '127.0.0.1 localhost\n10.0.2.15 %s\n' "$(cat /etc/hostname)" >/etc/hosts
cp "$lent/meta-data" "$lent/user-data" /var/lib/cloud/seed/nocloud/
# On EC2, cloud-init reads user data again at every boot.
rm -f /var/lib/cloud/instance/obj.pkl
exec /sbin/init
