#!/bin/bash
# Give a kept builder the inputs of a bake that goes on. Standard input is their tar file.
# Inputs: stale, the paths inside the inputs that must not outlast it.
set -eu
: "${stale[*]:?}"
inputs=/var/tmp/bakery

# The work in the background reads the pins.
if [ -e "$inputs/bin/prefetch" ]; then
    flock "$inputs/bin/prefetch" true
fi
for path in "${stale[@]}"; do
    rm -rf "${inputs:?}/$path"
done
tar -xf - -C /var/tmp
