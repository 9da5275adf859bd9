#!/bin/bash
# After amzn/amzn-drivers' file of this path: it builds the newest NVIDIA sources again with a plain make, for their
# symbol versions, and goes on without those if that fails.
kernel=$1 source_tree=$2
options=(-DKERNEL_VER="$kernel")
driver=$(find "$source_tree" -maxdepth 1 -type d -name '*nvidia-*' | sort | tail -n 1)
if [ -n "$driver" ]; then
    if (cd "$driver" && make KERNEL_UNAME="$kernel" clean && make KERNEL_UNAME="$kernel" -j"$(nproc)") &>"$driver/nvidia.log"; then
        options+=(-DNVIDIA_DIR="$driver")
    else
        echo "Going on without NVIDIA's Module.symvers"
    fi
fi
mkdir -p build
cd build && "$(command -v cmake3 || echo cmake)" "${options[@]}" ..
