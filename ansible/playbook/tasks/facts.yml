---
- name: Gather facts
  ansible.builtin.setup:
