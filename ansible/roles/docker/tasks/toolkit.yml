---
- name: Unpack the toolkit's release
  ansible.builtin.command: "{{ bakery_bin }}/unpack docker"
  register: __docker_top
  changed_when: true

- name: Find its packages
  ansible.builtin.find:
    paths: "{{ __docker_top.stdout }}"
    patterns: ['(libnvidia-container(1|-tools)|nvidia-container-toolkit(-base)?)[-_][0-9].*\.(deb|rpm)$']
    use_regex: true
    recurse: true
  register: __docker_found

- name: Require all four
  ansible.builtin.assert:
    that: __docker_toolkit_files | length == 4
    fail_msg: "Expected the toolkit's four packages in the archive, and found: {{ __docker_toolkit_files | join(' ') }}"
    quiet: true

- name: Install them
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + __docker_toolkit_files }}"
  changed_when: true

- name: Hold them
  ansible.builtin.command: "{{ bakery_bin }}/packages hold libnvidia-container* nvidia-container-toolkit*"
  register: __docker_packages
  changed_when: "'changed' in __docker_packages.stdout_lines"

- name: Tell Docker of NVIDIA's runtime
  ansible.builtin.command: nvidia-ctk runtime configure --runtime=docker
  changed_when: true

- name: Note that this toolkit is installed
  ansible.builtin.file:
    path: "{{ __docker_marker }}"
    state: touch
    mode: "0644"
