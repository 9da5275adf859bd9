---
- name: Find the lists of Debian's sources
  ansible.builtin.find:
    paths: [/etc/apt]
    patterns: [sources.list, debian.sources]
    recurse: true
    depth: 2
  register: __nvidia_driver_lists

- name: Add non-free, which holds the driver
  ansible.builtin.replace:
    path: "{{ item }}"
    regexp: ^(deb .*|Components:) main$
    replace: \1 main contrib non-free non-free-firmware
  loop: "{{ __nvidia_driver_lists.files | map(attribute='path') }}"

- name: Install the driver from Debian
  ansible.builtin.script: install-distro.sh
  environment:
    bakery_bin: "{{ bakery_bin }}"
    nvidia_driver_flavour: "{{ nvidia_driver_flavour }}"
  register: __nvidia_driver_packages
  changed_when: "'changed' in __nvidia_driver_packages.stdout_lines"
  notify: Rebuild the initramfs for the driver

- name: Hold it
  ansible.builtin.command: "{{ bakery_bin }}/packages hold nvidia-* libnvidia-* libcuda1 firmware-nvidia-*"
  register: __nvidia_driver_packages
  changed_when: "'changed' in __nvidia_driver_packages.stdout_lines"

# Debian's link here loads nvidia-drm at each boot, which fails without a GPU. Its upgrades leave a plain file alone.
- name: Keep the driver from loading where there is no GPU
  ansible.builtin.copy:
    dest: /etc/modules-load.d/nvidia.conf
    content: "# bakery-gpu.service loads the driver.\n"
    mode: "0644"
    follow: false
