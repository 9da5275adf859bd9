#!/bin/bash
# After amzn/amzn-drivers' file of this path.
mkdir -p build
cd build && "$(command -v cmake3 || echo cmake)" -DKERNEL_VER="$1" ..
