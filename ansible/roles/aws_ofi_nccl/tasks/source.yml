---
- name: Wait for the download of the plugin, and look for its configure script
  ansible.builtin.shell:
    cmd: |
      set -euo pipefail
      archive=$({{ bakery_bin }}/fetch aws_ofi_nccl)
      echo "$archive"
      tar -tf "$archive" | grep -E '^(\./)?([^/]+/)?configure$' || true
    executable: /bin/bash
  register: __aws_ofi_nccl_download
  changed_when: false

- name: Compile the plugin
  bakery_compile:
    script: build.sh
    source: "{{ __aws_ofi_nccl_download.stdout_lines | first }}"
    packages: "{{ ['libhwloc-dev/hwloc-devel'] + ([] if __aws_ofi_nccl_has_configure else __aws_ofi_nccl_autotools) }}"
    installs: ["{{ __aws_ofi_nccl_prefix }}"]
    uses: [/usr/local/cuda, /opt/amazon/efa]
    marker: "{{ __aws_ofi_nccl_marker }}"
  environment:
    aws_ofi_nccl_version: "{{ aws_ofi_nccl_version }}"
    plugin_prefix: "{{ __aws_ofi_nccl_prefix }}"
    cuda_home: /usr/local/cuda
    efa_prefix: /opt/amazon/efa

# It has the same names, and the loader would choose between the two in silence.
- name: Remove the EFA installer's plugin
  ansible.builtin.shell:
    cmd: |
      set -eu
      {{ bakery_bin }}/packages remove 'libnccl-ofi*'
      rm -rfv {{ __aws_ofi_nccl_prefixes.installer }} /etc/ld.so.conf.d/*ofinccl.conf
  register: __aws_ofi_nccl_removed
  changed_when: __aws_ofi_nccl_removed.stdout != ''
