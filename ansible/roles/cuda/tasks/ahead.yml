---
- name: Start on conda-forge's CUDA
  ansible.builtin.command: "{{ bakery_bin }}/conda-ahead cuda {{ __cuda_env }}"
  changed_when: false
  when: cuda_source == 'conda-forge'
