---
- name: Let the next roles start what can run beside the others
  ansible.builtin.include_role:
    name: "{{ playbook_dir }}/{{ bakery_role_ahead }}"
    tasks_from: ahead
  loop: "{{ bakery_step.roles }}"
  loop_control:
    loop_var: bakery_role_ahead
