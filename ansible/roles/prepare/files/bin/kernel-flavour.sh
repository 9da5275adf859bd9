#!/bin/sh
# kernel-flavour: on apt, print the flavour of the image's kernel, such as aws or cloud-amd64.
set -eu
"$(dirname "$0")/image-kernel" | sed -E 's/^[0-9.]+(\+[a-z0-9+]+|-[0-9]+)-//'
