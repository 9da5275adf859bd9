---
- name: Install rdma-core, libfabric and Open MPI
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + efa_distro_packages }}"
  register: __efa_packages
  changed_when: "'changed' in __efa_packages.stdout_lines"
  when: efa_source == 'distro'

- name: Use AWS's libfabric and Open MPI
  ansible.builtin.include_tasks: aws.yml
  when: efa_source != 'distro'

- name: Lift memlock for logins
  ansible.builtin.copy:
    dest: /etc/security/limits.d/90-bakery-efa.conf
    content: |
      * - memlock unlimited
      root - memlock unlimited
    mode: "0644"

# Without it libfabric does not use shared memory between ranks.
- name: Allow ptrace between a user's processes
  ansible.builtin.copy:
    dest: /etc/sysctl.d/90-bakery-efa.conf
    content: "kernel.yama.ptrace_scope = 0\n"
    mode: "0644"
