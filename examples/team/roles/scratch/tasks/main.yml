---
- name: Make a scratch folder for all users
  ansible.builtin.file:
    path: /scratch
    state: directory
    mode: "1777"

- name: Have systemd delete its old files
  ansible.builtin.copy:
    dest: /etc/tmpfiles.d/scratch.conf
    content: "d /scratch 1777 root root {{ scratch_days }}d\n"
    mode: "0644"
