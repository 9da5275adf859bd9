---
- name: Install the kernel's headers
  ansible.builtin.script: install-headers.sh
  environment:
    bakery_bin: "{{ bakery_bin }}"
    bakery_packager: "{{ bakery_packager }}"
    kernel_release: "{{ kernel_release }}"
  register: __kernel_packages
  changed_when: "'changed' in __kernel_packages.stdout_lines"

- name: Ask which kernel is the newest
  ansible.builtin.command: "{{ bakery_bin }}/image-kernel --newest"
  register: __kernel_newest
  changed_when: false

- name: Ask whether an upgrade wants a reboot
  ansible.builtin.stat:
    path: /run/reboot-required
  register: __kernel_reboot_request

- name: Note whether a reboot is due
  ansible.builtin.set_fact:
    __kernel_reboot_is_due: "{{ __kernel_newest.stdout != kernel_release or __kernel_reboot_request.stat.exists }}"
