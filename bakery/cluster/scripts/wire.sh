#!/bin/bash
# Lets a node log in to the others of its cluster, and they to it, and gives it the MPI host file.
#   folder, mark             as for unwire.sh
#   unwire                   the script that removes what an earlier cluster of this name left
#   private_key, public_key  the cluster's own key
#   addresses                the nodes' private addresses, separated by spaces
#   known_hosts, hostfile    the text of those files
: "${folder:?}" "${mark:?}" "${unwire:?}" "${private_key:?}" "${public_key:?}"
: "${addresses:?}" "${known_hosts:?}" "${hostfile:?}"
set -e
umask 077

bash -e -c "$unwire"
mkdir -p "$HOME/$folder"
printf %s "$private_key" >"$HOME/$folder/key"
printf %s "$known_hosts" >"$HOME/$folder/known_hosts"
printf %s "$hostfile" >"$HOME/$folder/hostfile"
[ -e ~/hostfile ] || ln -sf "$HOME/$folder/hostfile" ~/hostfile

# The last line that is there may lack its line end.
[ -z "$(tail -c 1 ~/.ssh/authorized_keys)" ] || echo >>~/.ssh/authorized_keys
echo "$public_key $mark" >>~/.ssh/authorized_keys

# Ours goes first, since ssh takes the first value that it finds. `Host *` makes their first lines general again.
theirs=$(cat ~/.ssh/config)
printf '%s\n' \
    "# begin $mark" \
    "Host $addresses" \
    "  IdentityFile ~/$folder/key" \
    "  UserKnownHostsFile ~/$folder/known_hosts" \
    "Host *" \
    "# end $mark" \
    "$theirs" >~/.ssh/config
