---
checks:
  - name: the upgrade left every dependency met, and services free to restart
    when: bakery_packager == 'apt'
    run: |
      sudo apt-get check -qq -o Debug::NoLocking=true -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
      if grep -qs "bakery's upgrade" /usr/sbin/policy-rc.d; then
        fail "/usr/sbin/policy-rc.d is left from the upgrade, so no package could start its service"
      fi

  # An upgrade that breaks off leaves both the old version and the new.
  - name: the upgrade left no package installed twice
    when: bakery_packager != 'apt'
    run: |
      rpm -qa --qf '%{NAME}.%{ARCH}\n' >packages
      twice=$(sort packages | uniq -d | grep -vE '^(kernel|kmod-|gpg-pubkey)' | xargs || true)
      [ -z "$twice" ] || fail "these are installed in two versions: $twice"
