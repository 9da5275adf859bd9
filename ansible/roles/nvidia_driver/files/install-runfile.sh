#!/bin/bash
# Run NVIDIA's runfile, and show its log if that fails. With an empty kernel_release it builds no modules.
# Inputs, in the environment: bakery_bin, bakery_build, nvidia_driver_version, nvidia_driver_flavour, kernel_release,
# kernel_compiler, and done_marker, the file to make at the end.
set -euo pipefail
: "${bakery_bin:?}" "${bakery_build:?}" "${nvidia_driver_version:?}" "${nvidia_driver_flavour:?}"
: "${kernel_release?}" "${kernel_compiler?}" "${done_marker:?}"

runfile=$("$bakery_bin/fetch" nvidia_driver)
"$bakery_bin/build-tools" kmod

options=(--silent --disable-nouveau --no-drm "--tmpdir=$bakery_build")
if [ -z "$kernel_release" ]; then
    options+=(--no-kernel-modules)
else
    options+=(--dkms)
    # The installer asks the kernel for its name, and a container's is the host's, whatever `uname` prints.
    if [ -e /run/.containerenv ] || [ "$kernel_release" != "$(uname -r)" ]; then
        options+=("--kernel-name=$kernel_release")
    fi
    if [ "${nvidia_driver_version%%.*}" -ge 560 ]; then
        options+=("--kernel-module-type=$nvidia_driver_flavour")
    elif [ "$nvidia_driver_flavour" = open ]; then
        options+=(-m=kernel-open)
    fi
fi

export TMPDIR=$bakery_build CC=${kernel_compiler:-gcc}
echo "Running the runfile with CC=$CC and ${options[*]}"
if ! sh "$runfile" "${options[@]}"; then
    tail -n 30 /var/log/nvidia-installer.log >&2 || true
    exit 1
fi
touch "$done_marker"
