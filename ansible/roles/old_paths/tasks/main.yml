---
# The paths of the 2019 Deep Learning AMI, for whichever of their targets the image has.
- name: Look at the login user's home
  ansible.builtin.stat:
    path: "~{{ bakery_user }}"
    follow: true
  register: __old_paths_home

- name: Look for conda
  ansible.builtin.stat:
    path: /opt/conda
  register: __old_paths_conda

- name: Look for nccl-tests
  ansible.builtin.stat:
    path: /opt/nccl-tests
  register: __old_paths_nccl_tests

- name: Link them from the home
  module_defaults:
    ansible.builtin.file:
      owner: "{{ bakery_user }}"
      group: "{{ __old_paths_home.stat.gid | string }}"
  block:
    - name: Link ~/anaconda3
      ansible.builtin.file:
        src: /opt/conda
        dest: "{{ __old_paths_home.stat.path }}/anaconda3"
        state: link
        follow: false
        force: true
      when: __old_paths_conda.stat.exists

    - name: Make ~/packages
      ansible.builtin.file:
        path: "{{ __old_paths_home.stat.path }}/packages"
        state: directory
        mode: u+rwx
      when: __old_paths_nccl_tests.stat.exists

    - name: Link ~/packages/nccl-tests
      ansible.builtin.file:
        src: /opt/nccl-tests
        dest: "{{ __old_paths_home.stat.path }}/packages/nccl-tests"
        state: link
        follow: false
        force: true
      when: __old_paths_nccl_tests.stat.exists

- name: Make /opt/amazon/efa/bin
  ansible.builtin.file:
    path: /opt/amazon/efa/bin
    state: directory
    mode: "0755"

- name: Look for the programs that belong there
  ansible.builtin.shell: PATH={{ old_paths_search | quote }} command -v {{ item | quote }} || true
  loop: "{{ old_paths_programs }}"
  register: __old_paths_found
  changed_when: false

# Scripts, not links: Open MPI takes the folder that it was called from for its prefix on every node.
- name: Provide those that are missing there
  ansible.builtin.copy:
    dest: /opt/amazon/efa/bin/{{ item | basename }}
    content: |
      #!/bin/sh
      exec {{ item }} "$@"
    mode: "0755"
    force: false
  loop: "{{ __old_paths_found.results | map(attribute='stdout') | select }}"
