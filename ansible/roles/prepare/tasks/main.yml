---
- name: Make the build folder and turn automatic upgrades off
  ansible.builtin.shell: "{{ bakery_bin }}/build-folder {{ bakery_tmpfs_gib }} && {{ bakery_bin }}/freeze-updates"
  changed_when: true
