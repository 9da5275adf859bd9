---
- name: Install NVIDIA's toolkit
  ansible.builtin.script:
    cmd: install-toolkit.sh
    creates: "{{ __cuda_marker }}"
  environment:
    bakery_bin: "{{ bakery_bin }}"
    bakery_build: "{{ bakery_build }}"
    done_marker: "{{ __cuda_marker }}"
