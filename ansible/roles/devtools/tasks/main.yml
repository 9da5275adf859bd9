---
# One run of the package manager is quicker than two.
- name: Install compilers and tools
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + (__devtools_names + __efa_packages_ahead | default([])) | unique }}"
  vars:
    __devtools_of_the_host: "{{ [] if bakery_container else devtools_for_a_host[bakery_packager] }}"
    __devtools_names: >-
      {{ devtools_everywhere + devtools_by_packager[bakery_packager] + __devtools_of_the_host + devtools_packages }}
  register: __devtools_installed
  changed_when: "'changed' in __devtools_installed.stdout_lines"
