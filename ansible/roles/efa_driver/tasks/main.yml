---
- name: Require the facts of the role kernel
  ansible.builtin.assert:
    that: kernel_release is defined
    fail_msg: Run the role `kernel` before efa_driver, which builds modules for the kernel that it finds.
    quiet: true

- name: Look for an earlier build of this version
  ansible.builtin.stat:
    path: "{{ __efa_driver_marker }}"
  register: __efa_driver_earlier

- name: Build the modules
  when: kernel_release != '' and not __efa_driver_earlier.stat.exists
  block:
    - name: Install CMake and a compiler
      ansible.builtin.command: "{{ bakery_bin }}/build-tools {{ efa_driver_cmake_package }}"
      register: __efa_driver_packages
      changed_when: "'changed' in __efa_driver_packages.stdout_lines"

    - name: Unpack amzn-drivers
      ansible.builtin.command: "{{ bakery_bin }}/unpack efa_driver"
      register: __efa_driver_top
      changed_when: true

    - name: Build the efa module
      ansible.builtin.include_tasks: module.yml
      vars:
        __efa_driver_module: efa

    - name: Build efa_nv_peermem, through which EFA reaches the open driver's GPU memory
      ansible.builtin.include_tasks: module.yml
      vars:
        __efa_driver_module: efa_nv_peermem
      when: bakery_open_driver

    - name: Note that this version is built
      ansible.builtin.file:
        path: "{{ __efa_driver_marker }}"
        state: touch
        mode: "0644"
