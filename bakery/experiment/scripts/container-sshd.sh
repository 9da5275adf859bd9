#!/bin/sh
# Starts sshd in a container, and lets its `ssh` log in to the run's other containers. Runs as root.
#   private_key, public_key  the run's own key, which is also each container's host key
#   user                     who runs the job
#   port                     for sshd, which shares the node's network
: "${private_key:?}" "${public_key:?}" "${user:?}" "${port:?}"
set -e

if [ ! -x /usr/sbin/sshd ]; then
    echo "The container image has no sshd, which the launcher needs." >&2
    exit 1
fi

folder=/etc/bakery-ssh
mkdir -p /run/sshd $folder
(umask 077 && printf %s "$private_key" >$folder/key && cp $folder/key $folder/host_key)
chown "$user" $folder/key
echo "$public_key" >$folder/authorized_keys
echo "* $public_key" >$folder/known_hosts

# Ours goes first, since ssh takes the first value that it finds.
theirs=$(cat /etc/ssh/ssh_config || true)
printf '%s\n' \
    "Host *" \
    "Port $port" \
    "IdentityFile $folder/key" \
    "GlobalKnownHostsFile $folder/known_hosts" \
    "$theirs" >/etc/ssh/ssh_config

/usr/sbin/sshd -p "$port" -h $folder/host_key -o AuthorizedKeysFile=$folder/authorized_keys -o PasswordAuthentication=no
