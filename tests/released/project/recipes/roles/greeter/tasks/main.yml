---
- name: Write the greeting
  ansible.builtin.copy:
    content: "{{ greeting }}, {{ bakery_user }} on {{ bakery_os }} {{ bakery_arch }} for {{ bakery_targets | join(' ') }}\n"
    dest: /opt/greeting
    mode: "0644"

- name: Use the folders that roles are given
  ansible.builtin.command: test -d {{ bakery_build }} -a -x {{ bakery_bin }}/packages
  changed_when: false
