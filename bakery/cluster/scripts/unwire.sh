#!/bin/bash
# Removes a cluster's key, SSH settings and folder from a node, and leaves all else as it is.
#   folder  the cluster's folder, from the home folder
#   mark    the word that marks the cluster's lines in ~/.ssh
: "${folder:?}" "${mark:?}"

mark_pattern=${mark//./[.]}
[ -d ~/.ssh ] || mkdir -m 700 ~/.ssh
touch ~/.ssh/config ~/.ssh/authorized_keys
sed -i --follow-symlinks "/^# begin $mark_pattern\$/,/^# end $mark_pattern\$/d" ~/.ssh/config
sed -i --follow-symlinks "/ $mark_pattern\$/d" ~/.ssh/authorized_keys
rm -rf "${HOME:?}/$folder"
