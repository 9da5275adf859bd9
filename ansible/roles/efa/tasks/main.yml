---
- name: Install rdma-core, libfabric and Open MPI
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + efa_distro_packages }}"
  register: efa_installed
  changed_when: "'changed' in efa_installed.stdout_lines"

- name: Lift memlock and allow ptrace
  ansible.builtin.include_tasks: limits.yml
