---
- name: Install conda-forge's NCCL
  ansible.builtin.command: "{{ bakery_bin }}/conda-env nccl {{ __nccl_prefix }}"
  register: __nccl_packages
  changed_when: "'changed' in __nccl_packages.stdout_lines"
  when: nccl_source == 'conda-forge'

- name: Build NCCL from its source
  ansible.builtin.include_tasks: source.yml
  when: nccl_source == 'source'

- name: Link it into /usr/local/cuda
  ansible.builtin.script:
    cmd: link.sh
    creates: "{{ __nccl_marker_stem }}-linked.done"
  environment:
    cuda_home: "{{ __nccl_cuda_home }}"
    nccl_prefix: "{{ __nccl_prefix }}"
    done_marker: "{{ __nccl_marker_stem }}-linked.done"

# The role cuda writes the same file, but CUDA may come with the base image.
- name: Put it on the loader's path
  ansible.builtin.copy:
    dest: /etc/ld.so.conf.d/000-bakery-cuda.conf
    content: "{{ __nccl_cuda_home }}/lib64\n"
    mode: "0644"

- name: Update the loader's cache
  ansible.builtin.command: ldconfig
  changed_when: false
