---
- name: Install conda-forge's NCCL
  ansible.builtin.command: "{{ bakery_bin }}/conda-env nccl /opt/bakery/nccl"
  changed_when: true

- name: Link it into /usr/local/cuda
  ansible.builtin.script: link
