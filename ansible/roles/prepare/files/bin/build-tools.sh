#!/bin/sh
# build-tools [APT_NAME/RPM_NAME | NAME]...: install a compiler, make, and these. Prints `changed` if it did.
# Reads ../packager.
set -eu
bin=$(dirname "$0")
read -r packager <"$bin/../packager"

if [ "$packager" = apt ]; then
    column=1
else
    column=2
fi
# `cut` leaves a name without a slash whole.
names=$(printf '%s\n' gcc g++/gcc-c++ make xz-utils/xz "$@" | cut -d/ -f$column | sort -u)
# shellcheck disable=SC2086
exec "$bin/packages" install $names
