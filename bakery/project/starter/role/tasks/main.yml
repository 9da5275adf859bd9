---
# An ordinary Ansible role, which runs as root on the builder. `bakery docs roles` says what it gets.
- name: Write the greeting
  ansible.builtin.copy:
    content: "{{ example_greeting }}\n"
    dest: /etc/greeting
    mode: "0644"
