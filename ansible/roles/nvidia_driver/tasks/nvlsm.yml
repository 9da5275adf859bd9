---
# On B200 and B300 the fabric manager starts this subnet manager, and reaches the switches over InfiniBand.
- name: Install the InfiniBand tools
  ansible.builtin.command: "{{ bakery_bin }}/build-tools infiniband-diags libibumad3/libibumad"
  register: __nvidia_driver_packages
  changed_when: "'changed' in __nvidia_driver_packages.stdout_lines"

- name: Install nvlsm
  ansible.builtin.script:
    cmd: install-nvlsm.sh
    creates: "{{ __nvidia_driver_marker_stem }}-nvlsm.done"
  environment:
    bakery_bin: "{{ bakery_bin }}"
    done_marker: "{{ __nvidia_driver_marker_stem }}-nvlsm.done"

- name: Load ib_umad at boot
  ansible.builtin.copy:
    src: bakery-nvlsm.conf
    dest: /etc/modules-load.d/
    mode: "0644"
    directory_mode: "0755"
