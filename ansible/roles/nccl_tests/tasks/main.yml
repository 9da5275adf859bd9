---
- name: Compile nccl-tests
  ansible.builtin.script: build {{ nccl_tests_gencode | quote }}
