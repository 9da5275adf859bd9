---
- name: Install compilers and tools
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + __devtools_names | unique }}"
  vars:
    __devtools_names: "{{ devtools_everywhere + devtools_by_packager[bakery_packager] + devtools_packages }}"
  register: __devtools_installed
  changed_when: "'changed' in __devtools_installed.stdout_lines"
