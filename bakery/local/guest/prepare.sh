#!/bin/sh
# Turn a container's files into something like a cloud image. Arguments: login user, Debian packages.
set -eu
user=$1

if command -v apt-get >/dev/null; then
    if ! command -v cloud-init >/dev/null; then
        export DEBIAN_FRONTEND=noninteractive
        apt-get update
        echo "$2" | tr , ' ' | xargs apt-get install -y --no-install-recommends
    fi
    rm -f /usr/sbin/policy-rc.d /etc/apt/apt.conf.d/docker-*
    rm -rf /var/lib/apt/lists/*
else
    yum install -y cloud-init dbus findutils hostname iproute openssh-server passwd procps-ng \
        shadow-utils sudo systemd tar util-linux which
    yum clean all
    systemctl enable sshd cloud-init-local cloud-init cloud-config cloud-final
fi

# NoCloud alone: any other source would look for a metadata address.
cat >/etc/cloud/cloud.cfg.d/99-local-cloud.cfg <<EOF
datasource_list: [NoCloud]
network: {config: disabled}
preserve_hostname: true
manage_etc_hosts: false
apt: {preserve_sources_list: true}
repo_upgrade: none
growpart: {mode: "off"}
resize_rootfs: false
locale: false
ssh_genkeytypes: [ed25519]
system_info:
  default_user:
    name: $user
    shell: /bin/bash
    lock_passwd: true
    groups: [adm]
    sudo: ["ALL=(ALL) NOPASSWD:ALL"]
EOF

# The host lends its CA bundle and proxy through a mount, so that neither ends up in an image. A recipe's scripts
# start through `su -l`.
for service in sshd sudo sudo-i su-l; do
    [ ! -f /etc/pam.d/$service ] ||
        echo 'session optional pam_env.so envfile=/run/local-cloud/environment' >>/etc/pam.d/$service
done
# A container may not set its login id.
sed -i 's/required\( *pam_loginuid\)/optional\1/' /etc/pam.d/sshd

for unit in console-getty.service getty.target apt-daily.timer apt-daily-upgrade.timer \
    systemd-networkd-wait-online.service systemd-resolved.service sys-kernel-config.mount \
    sys-kernel-debug.mount sys-kernel-tracing.mount; do
    ln -sf /dev/null /etc/systemd/system/$unit
done
rm -f /etc/ssh/ssh_host_*
: >/etc/machine-id
mkdir -p /var/lib/cloud/seed/nocloud
