---
- name: Start on conda-forge's NCCL
  ansible.builtin.command: "{{ bakery_bin }}/conda-ahead nccl {{ __nccl_prefix }}"
  changed_when: false
  when: nccl_source == 'conda-forge'
