---
- name: Install conda-forge's NCCL
  ansible.builtin.command: "{{ bakery_bin }}/conda-env nccl /opt/bakery/nccl"
  changed_when: true
  when: nccl_source == 'conda-forge'

- name: Compile NCCL
  ansible.builtin.script: build {{ nccl_gencode | quote }}
  when: nccl_source == 'source'

- name: Link it into /usr/local/cuda
  ansible.builtin.script: link
