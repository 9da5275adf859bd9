---
- name: Rebuild the initramfs for the driver
  ansible.builtin.command: "{{ nvidia_driver_initramfs_commands[bakery_packager] }} {{ kernel_release }}"
  changed_when: true
  when: kernel_release != ''
