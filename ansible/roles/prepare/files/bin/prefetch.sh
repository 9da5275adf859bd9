#!/bin/sh
# prefetch: get the package lists, and every pinned download and conda package, while Ansible starts and the roles
# install and compile. A role waits for its own, and after a failure here tries again and shows why.
# Reads ../downloads, ../packages and ../refresh-early.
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
            nice "$bin/conda-env" "${name%.conda}"
        fi
    done
}

if [ -e "$inputs/refresh-early" ]; then
    "$bin/packages" refresh &
fi
# It must not install curl, since a role may hold the package manager's lock.
if command -v curl >/dev/null; then
    fetch_archives &
fi
if "$bin/can-unpack-conda"; then
    fetch_conda_packages
fi
wait
