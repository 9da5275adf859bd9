---
- name: Copy the module's sources to where DKMS looks
  ansible.builtin.copy:
    src: "{{ __gdrcopy_top }}/src/gdrdrv/"
    remote_src: true
    dest: "{{ __gdrcopy_dkms_folder }}"
    mode: preserve

- name: Look for the scripts that probe the kernel, which came with 2.4.3
  ansible.builtin.stat:
    path: "{{ __gdrcopy_top }}/scripts"
  register: __gdrcopy_scripts

- name: Copy those scripts
  ansible.builtin.copy:
    src: "{{ __gdrcopy_top }}/scripts"
    remote_src: true
    dest: "{{ __gdrcopy_dkms_folder }}"
    mode: preserve
  when: __gdrcopy_scripts.stat.exists

- name: Install the script with which DKMS builds the module
  ansible.builtin.copy:
    src: dkms-make.sh
    dest: "{{ __gdrcopy_dkms_folder }}/dkms-make"
    mode: "0755"

- name: Describe the module to DKMS
  ansible.builtin.template:
    src: dkms.conf.j2
    dest: "{{ __gdrcopy_dkms_folder }}/dkms.conf"
    mode: "0644"

- name: Build and install gdrdrv
  ansible.builtin.command: "{{ bakery_bin }}/dkms-install gdrdrv {{ gdrcopy_version }} {{ kernel_release }}"
  register: __gdrcopy_module
  changed_when: "'changed' in __gdrcopy_module.stdout_lines"
