---
# No test boots the toolbox's kernel or reads its manuals.
- name: Keep the initramfs small
  ansible.builtin.copy:
    dest: /etc/initramfs-tools/conf.d/
    src: few-modules
    mode: "0644"

- name: Leave out documentation
  ansible.builtin.copy:
    dest: /etc/dpkg/dpkg.cfg.d/no-documentation
    content: |
      path-exclude=/usr/share/doc/*
      path-exclude=/usr/share/cmake-*/Help/*
      path-exclude=/usr/share/locale/*
      path-exclude=/usr/share/man/*/*
    mode: "0644"
