---
# An upgrade behind the user's back replaces the kernel, and the drivers built for it are gone.
- name: Turn off apt's upgrades
  ansible.builtin.copy:
    dest: /etc/apt/apt.conf.d/99bakery-no-upgrades
    content: |
      APT::Periodic::Enable "0";
      APT::Periodic::Update-Package-Lists "0";
      APT::Periodic::Unattended-Upgrade "0";
    mode: "0644"
  when: bakery_packager == 'apt'

# systemd_service cannot only ask, and fails for a unit that the system lacks.
- name: Ask which units would upgrade the system # noqa: command-instead-of-module
  ansible.builtin.command: systemctl is-enabled {{ item }}
  loop: "{{ prepare_upgrade_units[bakery_packager] }}"
  register: __prepare_units
  changed_when: false
  failed_when: false

- name: Stop and disable them
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: stopped
    enabled: false
  loop: "{{ __prepare_units.results | selectattr('stdout', 'match', 'enabled') | map(attribute='item') }}"

- name: Turn off cloud-init's upgrades
  ansible.builtin.copy:
    dest: /etc/cloud/cloud.cfg.d/90-bakery-no-upgrades.cfg
    content: |
      repo_upgrade: none
      package_upgrade: false
    mode: "0644"
