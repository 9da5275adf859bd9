#!/bin/sh
# can-unpack-conda: succeed if conda-env needs no system package to get micromamba. Work in the background must not
# install one, since a role may hold the package manager's lock.
command -v curl >/dev/null || exit 1
command -v bzip2 >/dev/null || python3 -c 'import bz2' 2>/dev/null
