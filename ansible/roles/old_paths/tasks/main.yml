---
- name: Link the paths that older launchers use
  ansible.builtin.script: link {{ bakery_user }}
