---
- name: Copy the recipe's files
  ansible.builtin.command:
    argv:
      - "{{ bakery_bin }}/place"
      - "{{ bakery_inputs }}/files/{{ __recipe_files_index }}"
      - "{{ item }}"
      - "{{ bakery_user }}"
    expand_argument_vars: false
    creates: "{{ bakery_inputs }}/files/{{ __recipe_files_index }}.done"
  loop: "{{ bakery_files }}"
  loop_control:
    index_var: __recipe_files_index
