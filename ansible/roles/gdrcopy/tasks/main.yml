---
- name: Upload the script with which DKMS builds gdrdrv
  ansible.builtin.copy:
    src: dkms-make
    dest: "{{ bakery_build }}/gdrdrv-make"
    mode: "0755"

- name: Build GDRCopy
  ansible.builtin.script: build {{ gdrcopy_version }} '{{ kernel_release }}' '{{ kernel_compiler }}'

- name: Install its service
  ansible.builtin.copy:
    src: gdrcopy.service
    dest: /etc/systemd/system/gdrcopy.service
    mode: "0644"

- name: Start it at boot
  ansible.builtin.systemd_service:
    name: gdrcopy.service
    enabled: true
