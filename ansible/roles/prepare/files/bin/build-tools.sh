#!/bin/sh
# build-tools [APT_NAME/RPM_NAME | NAME]...: install a compiler, make, and these.
set -eu
column=1
[ "$(cat "$(dirname "$0")/../packager")" = apt ] || column=2
# shellcheck disable=SC2046
exec "$(dirname "$0")/packages" install $(printf '%s\n' gcc g++/gcc-c++ make xz-utils/xz "$@" | cut -d/ -f$column | sort -u)
