---
- name: Install compilers and tools
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + devtools_names | unique }}"
  vars:
    devtools_names: "{{ devtools_everywhere + devtools_by_packager[bakery_packager] + devtools_packages }}"
  register: devtools_installed
  changed_when: "'changed' in devtools_installed.stdout_lines"
