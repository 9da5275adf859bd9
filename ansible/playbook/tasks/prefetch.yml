---
# Without `before` roles, the first boot has done this.
- name: Start the downloads in the background
  ansible.builtin.shell:
    cmd: setsid flock --shared {{ bakery_bin }}/prefetch sh {{ bakery_bin }}/prefetch </dev/null >/dev/null 2>&1 &
  changed_when: true
