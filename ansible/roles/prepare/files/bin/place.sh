#!/bin/sh
# place SOURCE DESTINATION USER: copy one entry of the recipe's `files`, and leave the marker SOURCE.done.
# What goes under ~/ is the user's. Ansible's copy would take a tree file by file, and follow its links.
set -eu
source=$1
target=$2
user=$3

owner=root
case $target in
\~/*)
    owner=$user
    target=$(getent passwd "$user" | cut -d: -f6)/${target#??}
    ;;
esac
chown -hR "$owner:" "$source"

as_owner() {
    runuser -u "$owner" -- sh -c 'umask 022 && exec "$@"' - "$@"
}

# Without --preserve, folders that exist keep their owner and mode.
if [ -d "$source" ]; then
    as_owner mkdir -p "$target"
    as_owner cp -RP --remove-destination "$source/." "$target/"
elif [ -d "$target" ]; then
    echo "$target is a folder. End the destination with / to copy the file into it." >&2
    exit 1
else
    as_owner mkdir -p "${target%/*}/"
    as_owner cp --remove-destination "$source" "$target"
fi
touch "$source.done"
