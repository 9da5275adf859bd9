---
# The units through which a system upgrades itself, by its package manager.
prepare_upgrade_units:
  apt: [apt-daily.timer, apt-daily-upgrade.timer]
  dnf: [dnf-automatic.timer, dnf-automatic-install.timer]
  yum: [yum-cron.service]
