---
- name: Install rdma-core, libfabric and Open MPI
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + efa_distro_packages }}"
  register: efa_installed
  changed_when: "'changed' in efa_installed.stdout_lines"
  when: efa_source == 'distro'

- name: Verify the installer's signature
  ansible.builtin.script: verify {{ efa_key_fingerprint | quote }} {{ bakery_packager }}
  when: efa_signature

- name: Run AWS's installer
  ansible.builtin.script: install {{ efa_version }} '{{ kernel_release }}'
  when: efa_source == 'installer'

- name: Put libfabric and MPI on the PATH and the loader's path
  ansible.builtin.script: link '{{ kernel_release if bakery_open_driver else "" }}'
  when: efa_source != 'distro'

- name: Lift memlock for logins
  ansible.builtin.copy:
    dest: /etc/security/limits.d/90-bakery-efa.conf
    content: "* - memlock unlimited\nroot - memlock unlimited\n"
    mode: "0644"

# Without it libfabric does not use shared memory between ranks.
- name: Allow ptrace between a user's processes
  ansible.builtin.copy:
    dest: /etc/sysctl.d/90-bakery-efa.conf
    content: "kernel.yama.ptrace_scope = 0\n"
    mode: "0644"
