#!/bin/sh
# prefetch: get every pinned download and conda package while the roles install and compile. A role waits for
# its own, and after a failure here tries again and shows why. Reads ../downloads and ../packages.
bin=$(dirname "$0")
inputs=$(dirname "$bin")

fetch_archives() {
    for pin in "$inputs"/downloads/*; do
        name=$(basename "$pin")
        if [ ! -e "$inputs/archives/$name" ]; then
            "$bin/fetch" "$name"
        fi
    done
}

fetch_conda_packages() {
    for pins in "$inputs"/packages/*.conda "$inputs"/packages/envs/*.conda; do
        name=${pins#"$inputs"/packages/}
        if [ -e "$pins" ]; then
            "$bin/conda-env" "${name%.conda}"
        fi
    done
}

# It must not install curl or bzip2, since a role may hold the package manager's lock.
command -v curl >/dev/null || exit 0
fetch_archives &
if command -v bzip2 >/dev/null || python3 -c 'import bz2'; then
    fetch_conda_packages
fi
wait
