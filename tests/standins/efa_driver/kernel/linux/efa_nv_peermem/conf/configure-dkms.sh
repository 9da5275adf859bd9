#!/bin/sh
cmake --version && echo "obj-m := efa_nv_peermem.o" >Kbuild
