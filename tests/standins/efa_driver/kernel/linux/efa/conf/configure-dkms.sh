#!/bin/sh
cmake --version && echo "obj-m := efa.o" >Kbuild
