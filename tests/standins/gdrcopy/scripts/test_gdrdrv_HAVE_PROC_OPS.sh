#!/bin/sh
# After NVIDIA/gdrcopy's script of this name, which builds a module with a make of its own and prints y or n.
# To be quick, this only asks that make for its compiler, where the default is gcc as in Kbuild.
[ "$1" = -k ] || exit 1
# shellcheck disable=SC2016
compiler=$(printf 'CC = gcc\nall:\n\t@echo $(CC)\n' | make -s -f -)
if grep -q "^CONFIG_GCC_VERSION=$($compiler -dumpversion)" "/lib/modules/$2/build/.config"; then echo y; else echo n; fi
