#!/bin/sh
# Compile GDRCopy's library. `bakery_compile` runs this in the top folder of the sources, and sets DESTDIR.
set -eu
: "${DESTDIR:?}"

# The default target also builds the tests, which need CUDA.
make prefix=/usr/local DESTDIR="$DESTDIR" lib lib_install
