#!/bin/sh
# Compile the plugin. `bakery_compile` runs this in the top folder of the sources.
# Inputs, in the environment: DESTDIR, aws_ofi_nccl_version, plugin_prefix, cuda_home, and efa_prefix (where the
# installer puts libfabric).
set -eu
: "${DESTDIR:?}" "${aws_ofi_nccl_version:?}" "${plugin_prefix:?}" "${cuda_home:?}" "${efa_prefix:?}"

if [ ! -e configure ]; then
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
make install DESTDIR="$DESTDIR"
