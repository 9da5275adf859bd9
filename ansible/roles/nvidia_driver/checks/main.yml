---
checks:
  - name: the module is the recipe's version and flavour, under DKMS
    needs: [modules]
    run: |
      module=$(nvidia_module "$nvidia_driver_source" "$nvidia_driver_flavour")
      version=$(module_info "$module" version)
      [ "$version" = "$nvidia_driver_version" ] || fail "the module is $version, and the recipe says $nvidia_driver_version"
      licence=$(module_info "$module" license)
      flavour=proprietary
      if [[ $licence == *GPL* ]]; then flavour=open; fi
      [ "$flavour" = "$nvidia_driver_flavour" ] || fail "the module is $flavour ($licence), and the targets need $nvidia_driver_flavour"
      sudo dkms status | grep "^${module}[,/] *$version.*: installed" || fail "DKMS does not manage $module $version"
      record nvidia_driver "$version $flavour"

  - name: the kernel's own compiler built the module
    needs: [modules]
    run: |
      file=$(module_info "$(nvidia_module "$nvidia_driver_source" "$nvidia_driver_flavour")" filename)
      case $file in *.xz) xz -dc "$file" ;; *.zst) zstd -dc "$file" ;; *.gz) gzip -dc "$file" ;; *) cat "$file" ;; esac >module.ko
      wanted=$(sed -nE 's/^CONFIG_GCC_VERSION=([0-9]+)[0-9]{4}$/\1/p' "/lib/modules/$(image_kernel)/build/.config")
      # The proprietary module also holds a part that NVIDIA compiled.
      used=$(readelf -p .comment module.ko | sed -nE 's/.*GCC: \([^)]*\) ([0-9]+)\..*/\1/p' | sort -u)
      grep -qx "$wanted" <<<"$used" || fail "gcc $wanted built the kernel, but gcc ${used:-unknown} built the module"

  - name: modprobe nvidia loads the module
    needs: [modules]
    run: |
      module=$(nvidia_module "$nvidia_driver_source" "$nvidia_driver_flavour")
      steps=$(/sbin/modprobe --set-version "$(image_kernel)" --show-depends nvidia)
      grep -E "^(insmod .*/$module\.ko|install modprobe -i $module )" <<<"$steps" || fail "it would not load $module, but run: $steps"

  - name: libcuda is the module's version
    run: |
      found=$(/sbin/ldconfig -p | awk '$1 == "libcuda.so.1" { print $NF }' | xargs -r readlink -f)
      [[ $found == *".$nvidia_driver_version" ]] || fail "libcuda is ${found:-missing}, not $nvidia_driver_version"
      [ "$nvidia_driver_source" != distro ] || is_held libcuda1

  - name: the fabric manager is the driver's exact version, and enabled
    when: "'fabric_manager' in nvidia_driver_extras"
    run: |
      found=$(nv-fabricmanager --version) || fail "the fabric manager is missing, so CUDA would fail with error 802"
      grep -qwF "$nvidia_driver_version" <<<"$found" || fail "$found, but the driver is $nvidia_driver_version"
      systemctl is-enabled nvidia-fabricmanager.service || fail "nvidia-fabricmanager.service is not enabled"

  - name: nvlsm and its InfiniBand modules are there
    when: "'nvlsm' in nvidia_driver_extras"
    needs: [modules]
    run: |
      [ -x /opt/nvidia/nvlsm/sbin/nvlsm ] || fail "nvlsm is missing, so CUDA would fail with error 802"
      module_info ib_umad filename
      module_info mlx5_ib filename
      loads_at_boot ib_umad

  - name: the persistence daemon is enabled, and no daemon fails for want of a GPU
    run: |
      nvidia-persistenced --version || fail "nvidia-persistenced is missing, so every CUDA program would start slowly"
      systemctl is-enabled nvidia-persistenced.service || fail "nvidia-persistenced.service is not enabled"
      has_not_failed bakery-gpu.service
      has_not_failed nvidia-persistenced.service
      # Beside a GPU, the fabric manager does fail on the types that have no NVSwitch.
      [ -e /run/bakery-gpu ] || has_not_failed nvidia-fabricmanager.service

  - name: nvidia-smi lists a GPU
    needs: [gpu]
    run: |
      await_unit nvidia-persistenced.service
      listing=$(nvidia-smi -L) || fail "nvidia-smi failed: $listing"
      echo "$listing"
      # Its exit status does not tell of a GPU that the driver could not start.
      listed=$(grep -c '^GPU [0-9]' <<<"$listing") || fail "nvidia-smi lists no GPU: $listing"
      present=$(gpus_on_the_bus)
      [ "$listed" -ge "$present" ] || fail "the instance has $present GPUs, and nvidia-smi lists $listed"

  - name: every GPU is in persistence mode
    needs: [gpu]
    run: |
      is_running nvidia-persistenced.service
      modes=$(nvidia-smi --query-gpu=persistence_mode --format=csv,noheader) || fail "nvidia-smi failed: $modes"
      [ "$(sort -u <<<"$modes")" = Enabled ] || fail "the GPUs' persistence modes are: $(xargs <<<"$modes")"
