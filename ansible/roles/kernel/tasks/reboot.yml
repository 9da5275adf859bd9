---
- name: Reboot
  ansible.builtin.reboot:
    # A container has the host's boot id, but a first process of its own.
    boot_time_command: cat /proc/sys/kernel/random/boot_id; cut -d' ' -f22 /proc/1/stat
    test_command: test -e /run/cloud-init/result.json
    reboot_command: systemd-run --on-active=1 --timer-property=AccuracySec=1 /bin/systemctl reboot

- name: Make the build folder again
  ansible.builtin.command: "{{ bakery_bin }}/build-folder {{ bakery_tmpfs_gib | default(0) }}"
  register: __kernel_folder
  changed_when: "'changed' in __kernel_folder.stdout_lines"

- name: Ask which kernel runs now
  ansible.builtin.command: "{{ bakery_bin }}/image-kernel"
  register: __kernel_in_use
  changed_when: false

- name: Note the new kernel
  ansible.builtin.set_fact:
    kernel_release: "{{ __kernel_in_use.stdout }}"

- name: Install the new kernel's headers
  ansible.builtin.import_tasks: headers.yml

- name: Require that one reboot was enough
  ansible.builtin.assert:
    that: not __kernel_reboot_is_due
    fail_msg: >-
      After a reboot the kernel in use is {{ kernel_release }}, the newest is {{ __kernel_newest.stdout }}, and another
      reboot is due. Use a base image that boots its newest kernel.
    quiet: true
