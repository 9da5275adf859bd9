---
- name: Install Docker
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/packages', 'install'] + docker_packages }}"
  vars:
    # Debian 13 has the client in a package of its own.
    docker_apt_packages: "{{ ['docker.io', 'docker-cli'] if bakery_os == 'debian13' else ['docker.io'] }}"
    docker_packages: "{{ docker_apt_packages if bakery_packager == 'apt' else ['docker'] }}"
  register: docker_installed
  changed_when: "'changed' in docker_installed.stdout_lines"

- name: Let the login user use it
  ansible.builtin.user:
    name: "{{ bakery_user }}"
    groups: docker
    append: true

# Services do not read limits.d, and containers inherit their limits from these two.
- name: Lift memlock for containers
  ansible.builtin.copy:
    dest: /etc/systemd/system/{{ item }}.service.d/
    src: memlock.conf
    mode: "0644"
    directory_mode: "0755"
  loop: [docker, containerd]

- name: Start it at boot
  ansible.builtin.systemd_service:
    name: docker.service
    enabled: true

- name: Install NVIDIA's container toolkit
  ansible.builtin.script: toolkit
  when: docker_gpu
