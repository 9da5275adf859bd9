---
# This role runs after all others, so it finds every package, source and hold that they leave.
- name: Copy the program that upgrades
  ansible.builtin.copy:
    src: "{{ role_path }}/files/"
    dest: "{{ bakery_inputs }}/upgrade/"
    mode: "0644"
    directory_mode: "0755"

- name: Take the distribution's updates
  ansible.builtin.command:
    argv: "{{ __recipe_upgrade_program + [bakery_bin, bakery_packager, bakery_upgrade] + bakery_upgrade_pins | default([]) }}"
    chdir: "{{ bakery_inputs }}/upgrade"
  vars:
    __recipe_upgrade_program: ["{{ bakery_python }}", -B, -E, -s, -m, upgrader]
  register: __recipe_upgrade_result
  changed_when: __recipe_upgrade_result.stdout_lines[-1:] == ['changed']

- name: Show the outcome
  upgrade_notes:
    lines: "{{ __recipe_upgrade_result.stdout_lines | select('match', 'upgrade: ') | list }}"
