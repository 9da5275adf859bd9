---
- name: Install the headers
  ansible.builtin.import_tasks: headers.yml

- name: Boot the kernel that the image will run
  ansible.builtin.include_tasks: reboot.yml
  when: __kernel_reboot_is_due

- name: Require the module ib_uverbs, which EFA needs
  ansible.builtin.command: modinfo -k {{ kernel_release }} -F filename ib_uverbs
  changed_when: false

- name: Hold the kernel
  ansible.builtin.script: hold.sh
  environment:
    bakery_bin: "{{ bakery_bin }}"
    bakery_packager: "{{ bakery_packager }}"
  register: __kernel_packages
  changed_when: "'changed' in __kernel_packages.stdout_lines"

- name: Install DKMS and a compiler
  ansible.builtin.command: "{{ bakery_bin }}/build-tools dkms"
  register: __kernel_packages
  changed_when: "'changed' in __kernel_packages.stdout_lines"

# Modules must be built by the compiler that built the kernel, which is not always the default.
- name: Read the kernel's configuration
  ansible.builtin.slurp:
    src: /lib/modules/{{ kernel_release }}/build/.config
  register: __kernel_configuration

- name: Ask the default gcc for its version
  ansible.builtin.command: gcc -dumpversion
  register: __kernel_default_gcc
  changed_when: false

- name: Install the gcc that built the kernel
  ansible.builtin.command: "{{ bakery_bin }}/packages install {{ kernel_gcc_packages[bakery_packager].name }}"
  register: __kernel_packages
  changed_when: "'changed' in __kernel_packages.stdout_lines"
  when: not __kernel_default_gcc_suits

- name: Note the kernel's compiler
  ansible.builtin.set_fact:
    kernel_compiler: "{{ '/usr/bin/gcc' if __kernel_default_gcc_suits else kernel_gcc_packages[bakery_packager].path }}"
