---
- name: Install a compiler
  ansible.builtin.command: "{{ bakery_bin }}/build-tools"
  register: __nccl_tests_packages
  changed_when: "'changed' in __nccl_tests_packages.stdout_lines"

# Amazon Linux's container images lack it.
- name: Install `which`, through which the build learns CUDA's version
  ansible.builtin.command:
    cmd: "{{ bakery_bin }}/packages install which"
    creates: /usr/bin/which

- name: Make a folder to build in
  ansible.builtin.file:
    path: "{{ nccl_tests_build_folder }}"
    state: directory
    mode: "0755"

- name: Unpack the download
  ansible.builtin.unarchive:
    src: "{{ nccl_tests_archive }}"
    remote_src: true
    dest: "{{ nccl_tests_build_folder }}"
    owner: root
    group: root

- name: Find the sources, whatever the archive calls its top folder
  ansible.builtin.find:
    paths: "{{ nccl_tests_build_folder }}"
    patterns: all_reduce.cu
    recurse: true
  register: __nccl_tests_source

- name: Require them
  ansible.builtin.assert:
    that: __nccl_tests_source.matched > 0
    fail_msg: The download of nccl_tests holds no src/all_reduce.cu. Give it the `url` of nccl-tests' sources.
    quiet: true

- name: Compile nccl-tests
  bakery_compile:
    script: build.sh
    source: "{{ __nccl_tests_source.files[0].path | dirname | dirname }}"
    installs: ["{{ __nccl_tests_prefix }}"]
    replace: true
    uses:
      - /usr/local/cuda
      - /usr/local/bin/mpicc # which chooses the MPI, and is not on Amazon Linux's PATH under sudo
      - /opt/amazon/openmpi*/include
      - /opt/amazon/openmpi*/lib*/libmpi.so
  environment:
    nccl_tests_gencode: "{{ nccl_tests_gencode }}"
    nccl_tests_prefix: "{{ __nccl_tests_prefix }}"
    cuda_home: /usr/local/cuda

- name: Note that this version is built
  ansible.builtin.file:
    path: "{{ __nccl_tests_marker }}"
    state: touch
    mode: "0644"
