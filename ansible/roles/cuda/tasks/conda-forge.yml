---
- name: Install conda-forge's CUDA
  ansible.builtin.command: "{{ bakery_bin }}/conda-env cuda {{ __cuda_env }}"
  register: __cuda_packages
  changed_when: "'changed' in __cuda_packages.stdout_lines"

- name: Install the compiler that nvcc calls
  ansible.builtin.command: "{{ bakery_bin }}/build-tools"
  register: __cuda_packages
  changed_when: "'changed' in __cuda_packages.stdout_lines"

- name: Link its headers and libraries
  ansible.builtin.script:
    cmd: link-targets.sh
    creates: "{{ __cuda_marker }}"
  environment:
    cuda_env: "{{ __cuda_env }}"
    cuda_home: "{{ __cuda_conda_home }}"
    done_marker: "{{ __cuda_marker }}"

- name: Lay it out as /usr/local/cuda
  ansible.builtin.file:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    state: link
    follow: false
    force: true
  loop:
    - { src: lib64, dest: "{{ __cuda_conda_home }}/lib" }
    - { src: "{{ __cuda_env }}/bin", dest: "{{ __cuda_conda_home }}/bin" }
    - { src: "{{ __cuda_env }}/nvvm", dest: "{{ __cuda_conda_home }}/nvvm" }
    - { src: "{{ __cuda_env }}/targets", dest: "{{ __cuda_conda_home }}/targets" }
    - { src: "{{ __cuda_conda_home }}", dest: /usr/local/cuda }
