#!/bin/sh
# place SOURCE DESTINATION USER: copy one entry of the recipe's `files`. What goes under ~/ is the user's.
# shellcheck disable=SC2016
set -eu
source=$1 target=$2 owner=root
case $target in
\~/*) owner=$3 target=$(getent passwd "$3" | cut -d: -f6)/${target#??} ;;
esac
chown -hR "$owner:" "$source"

# Without --preserve, folders that exist keep their owner and mode.
if [ -d "$source" ]; then
    runuser -u "$owner" -- sh -c 'umask 022 && mkdir -p "$2" && cp -RP --remove-destination "$1/." "$2/"' - "$source" "$target"
elif [ -d "$target" ]; then
    echo "$target is a folder. End the destination with / to copy the file into it." >&2
    exit 1
else
    runuser -u "$owner" -- sh -c 'umask 022 && mkdir -p "${2%/*}/" && cp --remove-destination "$1" "$2"' - "$source" "$target"
fi
