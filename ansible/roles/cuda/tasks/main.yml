---
- name: Install CUDA from its source
  ansible.builtin.include_tasks: "{{ cuda_source }}.yml"

- name: Put CUDA on the PATH of logins, and on the loader's path
  ansible.builtin.copy:
    dest: "{{ item.dest }}"
    content: "{{ item.line }}\n"
    mode: "0644"
  loop:
    - { dest: /etc/profile.d/cuda.sh, line: export CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH }
    - { dest: /etc/ld.so.conf.d/000-bakery-cuda.conf, line: /usr/local/cuda/lib64 }

- name: Put nvcc on the PATH of other shells
  ansible.builtin.copy:
    src: nvcc.sh
    dest: /usr/local/bin/nvcc
    mode: "0755"

- name: Update the loader's cache
  ansible.builtin.command: ldconfig
  changed_when: false
