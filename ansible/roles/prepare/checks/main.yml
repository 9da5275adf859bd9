---
checks:
  - name: the login user has sudo without a password
    run: sudo -n true

  - name: the image holds its manifest
    run: |
      grep -q "\"recipe\": \"$bakery_recipe\"" /etc/bakery/manifest.json ||
        fail "/etc/bakery/manifest.json is missing, or is not that of $bakery_recipe"

  - name: no package is half installed
    when: bakery_packager == 'apt'
    run: |
      broken=$(sudo dpkg --audit)
      [ -z "$broken" ] || fail "$broken"

  - name: automatic upgrades are off
    run: |
      if [ "$bakery_packager" = apt ]; then
        periodic=$(apt-config dump APT::Periodic::Unattended-Upgrade)
        [[ $periodic == *'"0"'* ]] || fail "apt upgrades by itself: $periodic"
      fi
      for unit in apt-daily-upgrade.timer dnf-automatic.timer dnf-automatic-install.timer yum-cron.service; do
        [[ $(systemctl is-enabled $unit 2>/dev/null) != enabled* ]] || fail "$unit is enabled"
      done
