---
checks:
  - name: the plugin loads, and offers an interface that NCCL accepts
    run: |
      env -i "$bakery_python" ../shared/nccl_probe.py --plugin >found
      plugin=$(sed -n 's/^plugin //p' found)
      libfabric=$(sed -n 's/^libfabric //p' found)
      home=/opt/amazon/ofi-nccl
      if [ "$aws_ofi_nccl_source" = source ]; then home=/opt/aws-ofi-nccl; fi
      [[ $plugin == $home/* ]] || fail "the plugin that loads is $plugin, not the one under $home"
      [ ! -d /opt/amazon/efa/include ] || [[ $libfabric == /opt/amazon/efa/* ]] ||
        fail "the plugin loads $libfabric, not the libfabric under /opt/amazon/efa"
      grep -qa p4d "$plugin" || fail "the plugin was built without the AWS platform, so it has no EFA tuning"
      # A development snapshot has no number.
      version=$(grep -aoE 'aws-ofi-nccl [0-9]+\.[0-9]+\.[0-9]+' "$plugin" | sed -n '1s/.* //p') || true
      [ -z "$aws_ofi_nccl_version" ] || [ -z "$version" ] || [[ $version. == "$aws_ofi_nccl_version."* ]] ||
        fail "the plugin is $version, and the recipe says $aws_ofi_nccl_version"
      record aws_ofi_nccl "${version:-unnumbered}, $(grep ^interface found)"

  - name: there is one copy of the plugin
    run: |
      copies=$(sudo find /opt /usr /home /root -xdev -name 'libnccl-net*.so*' -type f -printf '%h\n' | sort -u)
      [ "$(wc -l <<<"$copies")" -eq 1 ] || fail "there is more than one copy of the plugin, in: $(xargs <<<"$copies")"
      [ -n "$copies" ] || fail "there is no plugin"

  - name: the plugin suits the NCCL that the env loads
    each: conda_envs | default([])
    run: |
      python=/opt/conda/envs/$item/bin/python
      "$python" -c 'import sys; assert sys.version_info >= (3, 8)' 2>/dev/null || python=$bakery_python
      env -i HOME="$HOME" "$python" ../shared/nccl_probe.py --plugin

  - name: no setting that turns EFA off is baked in
    run: |
      found=$({ bash -lc env && cat /etc/nccl.conf ~/.nccl.conf; } 2>/dev/null | grep -E '^(RDMAV_FORK_SAFE|NCCL_NET=Socket|NCCL_NET_PLUGIN=none)') || true
      [ -z "$found" ] || fail "$found would break EFA or turn it off"
