---
# Never again, even for other pins: the envs are inside this folder. What ahead.yml started may be only half there.
- name: Install conda
  ansible.builtin.command:
    cmd: "{{ bakery_bin }}/conda-env conda /opt/conda"
    creates: "{{ omit if __conda_ahead.stdout | default('') == 'started' else '/opt/conda/bin/conda' }}"
  register: __conda_base
  changed_when: "'changed' in __conda_base.stdout_lines"

- name: Create the envs
  ansible.builtin.command:
    cmd: "{{ bakery_bin }}/conda-env envs/{{ item }} /opt/conda/envs/{{ item }}"
    stdin: "{{ bakery_secrets | default({}) | to_json }}"
  loop: "{{ conda_envs }}"
  register: __conda_env
  changed_when: "'changed' in __conda_env.stdout_lines"

# Where `conda env config vars` keeps them.
- name: Set the envs' variables
  ansible.builtin.copy:
    dest: /opt/conda/envs/{{ item }}/conda-meta/state
    content: "{{ {'env_vars': conda_variables[item]} | to_json }}"
    mode: "0644"
  loop: "{{ conda_variables | list }}"

- name: Use conda-forge alone
  ansible.builtin.copy:
    dest: /opt/conda/.condarc
    content: |
      channels: [conda-forge]
      channel_priority: strict
    mode: "0644"

- name: Provide source activate
  ansible.builtin.copy:
    src: activate.sh
    dest: /usr/local/bin/activate
    mode: "0755"

# Links, because all of /opt/conda/bin on PATH would hide the system's own tools.
- name: Link the commands
  ansible.builtin.file:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    state: link
    follow: false
    force: true
  loop:
    - { src: /opt/conda/bin/conda, dest: /usr/local/bin/conda }
    - { src: /opt/conda/bin/pip, dest: /usr/local/bin/pip }
    - { src: /opt/conda/bin/python, dest: /usr/local/bin/python }
    - { src: /opt/conda/etc/profile.d/conda.sh, dest: /etc/profile.d/conda.sh }
  when: not (conda_system_has_python2 and item.dest == '/usr/local/bin/python')

- name: Link the aliases
  ansible.builtin.file:
    src: "{{ item.value }}"
    dest: /opt/conda/envs/{{ item.key }}
    state: link
    follow: false
    force: true
  loop: "{{ conda_aliases | dict2items }}"

- name: Leave the system's tools their own Python
  ansible.builtin.include_tasks: python2.yml
  when: conda_system_has_python2

# Only files that are not the user's yet: changing the rest would copy a parent's envs into this layer.
# `file` would take seconds to go through an env.
- name: Give conda to the login user
  ansible.builtin.shell:
    cmd: |
      set -o pipefail
      find /opt/conda ! -user {{ bakery_user | quote }} -print -exec chown -h {{ bakery_user | quote }}: {} + | wc -l
    executable: /bin/bash
  register: __conda_given
  changed_when: __conda_given.stdout != '0'
