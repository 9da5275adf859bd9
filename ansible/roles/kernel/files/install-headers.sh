#!/bin/bash
# Install the kernel's headers, and the packages of those of its modules that EFA and nvlsm need.
# On apt, a kernel whose headers are gone is upgraded. Prints `changed` if it installs something.
# Inputs, in the environment: bakery_bin, bakery_packager and kernel_release.
set -euo pipefail
: "${bakery_bin:?}" "${bakery_packager:?}" "${kernel_release:?}"
packages=$bakery_bin/packages

lacks() { ! modinfo -k "$kernel_release" "$1" >/dev/null 2>&1; }

# install_part PART: of the kernel's own build, on dnf and yum.
install_part() {
    local package
    package=$("$bakery_bin/kernel-package" "$1")
    if ! "$packages" install "$package"; then
        echo "Could not install $package, which the kernel $kernel_release needs for modules." >&2
        echo "If the repositories no longer have it, use a newer base image." >&2
        exit 1
    fi
}

# A container may have got its kernel without the tools that index modules at a real install.
command -v depmod >/dev/null || "$packages" install kmod
[ -e "/lib/modules/$kernel_release/modules.dep.bin" ] || depmod "$kernel_release"

case $bakery_packager in
apt)
    if ! "$packages" install "linux-headers-$kernel_release"; then
        echo "The archive no longer has headers for $kernel_release; moving to the current kernel."
        flavour=$("$bakery_bin/kernel-flavour")
        "$packages" upgrade "linux-image-$flavour" "linux-headers-$flavour"
    elif lacks ib_uverbs; then
        "$packages" install "linux-modules-extra-$kernel_release"
    elif lacks ib_umad || lacks mlx5_ib; then
        # Only nvlsm needs these, and its check says so. Not every kernel has the package.
        "$packages" install "linux-modules-extra-$kernel_release" || true
    fi
    ;;
dnf)
    # First, because -devel may bring gcc, and gcc brings whichever headers are newest.
    "$bakery_bin/kernel-headers"
    install_part devel
    if lacks ib_uverbs || lacks ib_umad || lacks drm; then
        install_part modules-extra
    fi
    ;;
yum) install_part devel ;;
esac
