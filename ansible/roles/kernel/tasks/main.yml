---
# This role gives later ones two facts. Both are empty in a container that holds no kernel.
#   kernel_release    the release of the kernel that the image boots
#   kernel_compiler   the path of the gcc that must build its modules
- name: Ask which kernel the image boots
  ansible.builtin.command: "{{ bakery_bin }}/image-kernel"
  register: __kernel_in_use
  changed_when: false

- name: Note that kernel
  ansible.builtin.set_fact:
    kernel_release: "{{ __kernel_in_use.stdout }}"
    kernel_compiler: ""

- name: Get it ready for modules
  ansible.builtin.include_tasks: modules.yml
  when: kernel_release != ''
