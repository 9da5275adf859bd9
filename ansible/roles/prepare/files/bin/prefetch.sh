#!/bin/sh
# prefetch: get every pinned download and conda package while the roles install and compile. A role waits for
# its own, and after a failure here tries again and shows why.
bin=$(dirname "$0")
inputs=$(dirname "$bin")

# It must not install anything, since a role may hold the package manager's lock.
command -v curl >/dev/null || exit 0

archives() {
    for pin in "$inputs"/downloads/*; do
        [ -e "$inputs/archives/${pin##*/}" ] || "$bin/fetch" "${pin##*/}"
    done
}

archives &
if command -v bzip2 >/dev/null || python3 -c 'import bz2'; then
    for pins in "$inputs"/packages/*.conda "$inputs"/packages/envs/*.conda; do
        name=${pins#"$inputs"/packages/}
        [ ! -e "$pins" ] || "$bin/conda-env" "${name%.conda}"
    done
fi
wait
