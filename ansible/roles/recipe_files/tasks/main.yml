---
- name: Copy the recipe's files
  ansible.builtin.command:
    argv:
      - "{{ bakery_bin }}/place"
      - "{{ bakery_inputs }}/files/{{ recipe_files_index }}"
      - "{{ item }}"
      - "{{ bakery_user }}"
    expand_argument_vars: false
  loop: "{{ bakery_files }}"
  loop_control:
    index_var: recipe_files_index
  changed_when: true
