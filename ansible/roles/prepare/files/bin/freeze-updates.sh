#!/bin/sh
# An upgrade behind the user's back replaces the kernel, and the drivers built for it are gone.
set -eu
printf 'repo_upgrade: none\npackage_upgrade: false\n' >/etc/cloud/cloud.cfg.d/90-bakery-no-upgrades.cfg
if [ -d /etc/apt/apt.conf.d ]; then
    printf 'APT::Periodic::%s "0";\n' Enable Update-Package-Lists Unattended-Upgrade \
        >/etc/apt/apt.conf.d/99bakery-no-upgrades
fi
for unit in apt-daily.timer apt-daily-upgrade.timer dnf-automatic.timer dnf-automatic-install.timer yum-cron.service; do
    case $(systemctl is-enabled $unit 2>/dev/null || true) in
    enabled*)
        # Not `disable --now`, which came after the systemd 219 that Amazon Linux 2 is based on.
        systemctl disable $unit
        systemctl stop $unit
        ;;
    esac
done
