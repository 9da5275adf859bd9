---
- name: Install conda-forge's CUDA
  ansible.builtin.command: "{{ bakery_bin }}/conda-env cuda /opt/bakery/cuda"
  changed_when: true
  when: cuda_source == 'conda-forge'

- name: Lay it out as /usr/local/cuda
  ansible.builtin.script: link-conda {{ cuda_release }}
  when: cuda_source == 'conda-forge'

- name: Install NVIDIA's toolkit
  ansible.builtin.script: toolkit
  when: cuda_source == 'nvidia'

- name: Put CUDA on the PATH and the loader's path
  ansible.builtin.copy:
    dest: "{{ item.dest }}"
    content: "{{ item.content }}"
    mode: "{{ item.mode | default('0644') }}"
  loop:
    - dest: /etc/ld.so.conf.d/000-bakery-cuda.conf
      content: "/usr/local/cuda/lib64\n"
    - dest: /etc/profile.d/cuda.sh
      content: "export CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH\n"
    # For shells that read no profile. Not a link: nvcc finds its parts from the path it was called by.
    - dest: /usr/local/bin/nvcc
      content: "#!/bin/sh\nexec /usr/local/cuda/bin/nvcc \"$@\"\n"
      mode: "0755"

- name: Update the loader's cache
  ansible.builtin.command: ldconfig
  changed_when: true
