---
# Amazon Linux's container images lack it.
- name: Install `which`, through which the build learns CUDA's version
  ansible.builtin.command:
    cmd: "{{ bakery_bin }}/packages install which"
    creates: /usr/bin/which

- name: Wait for the download of NCCL
  ansible.builtin.command: "{{ bakery_bin }}/fetch nccl"
  register: __nccl_download
  changed_when: false

- name: Compile NCCL
  bakery_compile:
    script: build.sh
    source: "{{ __nccl_download.stdout_lines | last }}"
    packages: [python3]
    installs: ["{{ __nccl_prefix }}"]
    replace: true
    uses: ["{{ __nccl_cuda_home }}"]
    marker: "{{ __nccl_marker_stem }}-built.done"
  environment:
    cuda_home: "{{ __nccl_cuda_home }}"
    nccl_prefix: "{{ __nccl_prefix }}"
    nccl_gencode: "{{ nccl_gencode }}"
