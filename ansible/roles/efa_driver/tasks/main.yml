---
- name: Build the efa module
  ansible.builtin.script: build {{ efa_driver_version }} {{ kernel_release }}
  when: kernel_release | length > 0
