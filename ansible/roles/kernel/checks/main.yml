---
checks:
  - name: the kernel is held, and is the one that boots
    needs: [modules]
    run: |
      kernel=$(image_kernel)
      newest=$(printf '%s\n' /lib/modules/*/kernel | sort -V | tail -n 1)
      [ "$newest" = "/lib/modules/$kernel/kernel" ] || fail "$kernel runs, but $newest is newer and has no drivers"
      is_held '(linux-image|kernel)'
      record kernel "$kernel"

  - name: the kernel has headers, an initramfs and ib_uverbs
    needs: [modules]
    run: |
      kernel=$(image_kernel)
      [ -e "/lib/modules/$kernel/build/Makefile" ] || fail "$kernel has no headers"
      sudo test -s "/boot/initrd.img-$kernel" -o -s "/boot/initramfs-$kernel.img" || fail "$kernel has no initramfs"
      module_info ib_uverbs filename
      if [ "$bakery_packager" = dnf ]; then
        headers=$(rpm -qa 'kernel*-headers' | xargs)
        record "kernel headers" "${headers:-none}"
      fi

  - name: DKMS has installed each of its modules
    needs: [modules]
    run: |
      status=$(sudo dkms status)
      modules=$(sed -nE 's|^([^,/:]+).*|\1|p' <<<"$status" | sort -u)
      for module in $modules; do
        grep "^${module}[,/].*$(image_kernel).*: installed" <<<"$status" ||
          fail "DKMS has not installed $module for $(image_kernel): $(grep "^$module" <<<"$status")"
      done
