---
- name: Compile the plugin
  ansible.builtin.script: build {{ aws_ofi_nccl_version }}
  when: aws_ofi_nccl_source == 'source'

- name: Put it on the loader's path
  ansible.builtin.script:
    cmd: link {{ '/opt/aws-ofi-nccl' if aws_ofi_nccl_source == 'source' else '/opt/amazon/ofi-nccl' }}
