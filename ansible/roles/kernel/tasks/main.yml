---
- name: Install the kernel's headers and compiler, and hold it
  ansible.builtin.script: prepare {{ bakery_packager }}
  register: kernel_first

- name: Boot the kernel that the image will run
  when: kernel_first.stdout_lines | last | default('') == 'reboot'
  block:
    - name: Reboot
      ansible.builtin.reboot:
        # A container has the host's boot id, but a first process of its own.
        boot_time_command: cat /proc/sys/kernel/random/boot_id; cut -d' ' -f22 /proc/1/stat
        test_command: test -e /run/cloud-init/result.json
        reboot_command: systemd-run --on-active=1 --timer-property=AccuracySec=1 /bin/systemctl reboot

    - name: Make the build folder again
      ansible.builtin.command: "{{ bakery_bin }}/build-folder {{ bakery_tmpfs_gib }}"
      changed_when: true

    - name: Prepare the new kernel
      ansible.builtin.script: prepare {{ bakery_packager }}
      register: kernel_second
      failed_when: kernel_second.rc != 0 or kernel_second.stdout_lines | last == 'reboot'

# Both are empty in a container that holds no kernel.
- name: Note the kernel and its compiler
  ansible.builtin.set_fact:
    kernel_release: "{{ kernel_words[0] | default('') }}"
    kernel_compiler: "{{ kernel_words[1] | default('') }}"
  vars:
    kernel_words: "{{ kernel_second.stdout | default(kernel_first.stdout) | regex_findall('(?m)^(\\S+) (/usr/bin/\\S+)\\s*\\Z') | first | default([]) }}"
