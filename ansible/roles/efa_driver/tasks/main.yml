---
- name: Build the efa module
  ansible.builtin.script: build efa {{ kernel_release }} {{ bakery_packager }}
  when: kernel_release | length > 0

- name: Build efa_nv_peermem, through which EFA reaches the open driver's GPU memory
  ansible.builtin.script: build efa_nv_peermem {{ kernel_release }} {{ bakery_packager }}
  when: kernel_release | length > 0 and bakery_open_driver
