#!/bin/sh
# Compile the plugin, and install it in place of the EFA installer's.
# Inputs, in the environment: bakery_bin, aws_ofi_nccl_version, plugin_prefix, installers_plugin_prefix, cuda_home,
# efa_prefix (where the installer puts libfabric), and done_marker, the file to make at the end.
set -eu
: "${bakery_bin:?}" "${aws_ofi_nccl_version:?}" "${plugin_prefix:?}" "${installers_plugin_prefix:?}"
: "${cuda_home:?}" "${efa_prefix:?}" "${done_marker:?}"

"$bakery_bin/build-tools" libhwloc-dev/hwloc-devel
top=$("$bakery_bin/unpack" aws_ofi_nccl)
cd "$top"

if [ ! -e configure ]; then
    "$bakery_bin/build-tools" autoconf automake libtool
    # A tag's archive has no git history to take the version from.
    [ -e .release_version ] || echo "$aws_ofi_nccl_version" >.release_version
    ./autogen.sh
fi

# /usr is never named: configure would pass it as -isystem, which breaks the C++ headers.
libfabric=
if [ -d "$efa_prefix/include" ]; then
    libfabric=--with-libfabric=$efa_prefix
fi
# Off EC2, and so on the local cloud, the AWS platform would be left out by default.
./configure --prefix="$plugin_prefix" ${libfabric:+"$libfabric"} --with-cuda="$cuda_home" \
    --enable-platform-aws --disable-tests
make -j"$(nproc)"

# The installer's copy has the same names, and the loader would choose between them in silence.
"$bakery_bin/packages" remove 'libnccl-ofi*'
rm -rf "$installers_plugin_prefix" /etc/ld.so.conf.d/*ofinccl.conf
make install
touch "$done_marker"
