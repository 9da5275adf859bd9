#!/bin/sh
# Lays Debian's real libfabric and Open MPI out as AWS's installer lays out its own.
set -eu
refuse() { echo "$*" >&2 && exit 1; }
yes= kmod=yes
for option; do
    case $option in
    -y | --yes) yes=yes ;;
    -k | --skip-kmod) kmod= ;;
    -n | --no-verify) ;;
    *) refuse "Unknown option $option" ;;
    esac
done
[ -n "$yes" ] || refuse "Refusing to go on without a prompt"
[ "$(id -u)" = 0 ] && [ -d aws_ofi_nccl ] || refuse "Run as root, in the installer's folder"

lib=lib64
if [ -x /usr/bin/apt-get.real ]; then
    lib=lib
    apt-get.real install -qy --no-install-recommends openmpi-bin libopenmpi-dev
fi
mkdir -p /opt/amazon/efa/bin /opt/amazon/efa/$lib /opt/amazon/efa/include /opt/amazon/openmpi/bin
cp -a /usr/lib/*/libfabric.so* /opt/amazon/efa/$lib/
cp -a /usr/include/rdma /opt/amazon/efa/include/
cp /usr/bin/fi_info /opt/amazon/efa/bin/
ln -s /usr/bin/mpirun /usr/bin/mpicc /opt/amazon/openmpi/bin/
(cd aws_ofi_nccl && ./configure --prefix=/opt/amazon/ofi-nccl --with-libfabric=/opt/amazon/efa --enable-platform-aws && make install)
echo /opt/amazon/ofi-nccl/lib >/etc/ld.so.conf.d/100_ofinccl.conf
[ ! -d /var/lib/standin ] || touch /var/lib/standin/libnccl-ofi
echo "# EFA installer version: @VERSION@" >/opt/amazon/efa_installed_packages

[ -n "$kmod" ] || exit 0
kernel=$(ls /lib/modules)
[ -e "/lib/modules/$kernel/build" ] || refuse "No headers for $kernel"
mkdir module "/lib/modules/$kernel/efa"
echo "obj-m := efa.o efa_nv_peermem.o" >module/Kbuild
printf '#include <linux/module.h>\nMODULE_LICENSE("GPL");\n' | tee module/efa.c >module/efa_nv_peermem.c
make -C "/lib/modules/$kernel/build" M="$PWD/module" modules
cp module/*.ko "/lib/modules/$kernel/efa/"
depmod "$kernel"
