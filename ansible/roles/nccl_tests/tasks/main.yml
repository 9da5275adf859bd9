---
- name: Look for an earlier build of this version for these GPUs
  ansible.builtin.stat:
    path: "{{ __nccl_tests_marker }}"
  register: __nccl_tests_earlier

- name: Build nccl-tests
  ansible.builtin.include_tasks: build.yml
  when: not __nccl_tests_earlier.stat.exists

- name: List the programs
  ansible.builtin.find:
    paths: "{{ __nccl_tests_prefix }}/build"
  register: __nccl_tests_programs

- name: Put them on the PATH
  ansible.builtin.file:
    src: "{{ item }}"
    dest: /usr/local/bin/{{ item | basename }}
    state: link
    follow: false
    force: true
  loop: "{{ __nccl_tests_programs.files | map(attribute='path') }}"
