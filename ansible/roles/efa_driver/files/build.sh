#!/bin/sh
# Put one of amzn-drivers' modules under DKMS, and build it.
# Inputs, in the environment: bakery_bin, kernel_release, module_sources (its folder) and module_dkms_name.
set -eu
: "${bakery_bin:?}" "${kernel_release:?}" "${module_sources:?}" "${module_dkms_name:?}"

if [ ! -e "$module_sources/CMakeLists.txt" ]; then
    module=$(basename "$module_sources")
    echo "This release of amzn-drivers has no CMake build of $module. Give efa_driver a newer version." >&2
    exit 1
fi
cd "$module_sources"
version=$(sed -n 's/^PACKAGE_VERSION=//p' conf/dkms.conf | tr -d '"')
target=/usr/src/$module_dkms_name-$version

mkdir -p "$target"
cp -r . conf/dkms.conf conf/configure-dkms.sh "$target/"
chmod +x "$target/configure-dkms.sh"
"$bakery_bin/dkms-install" "$module_dkms_name" "$version" "$kernel_release"
