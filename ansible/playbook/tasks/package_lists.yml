---
# The next role installs packages with lists that it has not refreshed. This may fail, since that role may be the one
# that sets up the proxy or the mirror. If it is not, its own task will name the package.
- name: Refresh the package lists
  ansible.builtin.command: timeout {{ bakery_step.seconds }} {{ bakery_bin }}/packages refresh
  changed_when: true
  failed_when: false
