#!/bin/sh
# dkms-make KERNEL COMPILER SOURCE_TREE: how DKMS builds gdrdrv, now and after a change of kernel or driver.
set -eu
kernel=$1 compiler=$2 source_tree=$3

# GDRCopy can find this folder itself, but under GNU Make 4.4 release 2.4.4 then searches the whole disk.
marker=$(find "$source_tree"/nvidia-* -name nv-p2p.c | sort -V | tail -n 1)
if [ -z "$marker" ]; then
    echo "gdrdrv is built against the NVIDIA driver's sources, and $source_tree has none. Add nvidia_driver to the recipe." >&2
    exit 1
fi

# In MAKEFLAGS, so that the scripts that probe the kernel, which run a make of their own, get the compiler too.
export MAKEFLAGS="CC=$compiler"
exec make NVIDIA_SRC_DIR="$(dirname "$marker")" CONF_SCRIPT_DIR="$PWD/scripts" KVER="$kernel"
