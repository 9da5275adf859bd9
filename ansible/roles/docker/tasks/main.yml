---
- name: Install Docker
  ansible.builtin.command: "{{ bakery_bin }}/packages install {{ docker_engine_package }}"
  register: __docker_packages
  changed_when: "'changed' in __docker_packages.stdout_lines"

- name: Install the client, where it has a package of its own, as on Debian 13
  ansible.builtin.command:
    cmd: "{{ bakery_bin }}/packages install docker-cli"
    creates: /usr/bin/docker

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

- name: Look for an earlier install of this container toolkit
  ansible.builtin.stat:
    path: "{{ __docker_marker }}"
  register: __docker_earlier
  when: docker_gpu

- name: Install NVIDIA's container toolkit
  ansible.builtin.include_tasks: toolkit.yml
  when: docker_gpu and not __docker_earlier.stat.exists
