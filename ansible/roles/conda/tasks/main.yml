---
- name: Install conda
  ansible.builtin.command:
    cmd: "{{ bakery_bin }}/conda-env conda /opt/conda"
    creates: /opt/conda/bin/conda

- name: Create the envs
  ansible.builtin.command: "{{ bakery_bin }}/conda-env envs/{{ item }} /opt/conda/envs/{{ item }}"
  loop: "{{ conda_envs }}"
  changed_when: true

- name: Use conda-forge alone
  ansible.builtin.copy:
    dest: /opt/conda/.condarc
    content: "channels: [conda-forge]\nchannel_priority: strict\n"
    mode: "0644"

- name: Provide source activate
  ansible.builtin.copy:
    src: activate
    dest: /usr/local/bin/activate
    mode: "0755"

# Links, because all of /opt/conda/bin on PATH would hide the system's own tools.
- name: Link the commands and aliases
  ansible.builtin.file:
    src: "{{ item.1 }}"
    dest: "{{ item.0 }}"
    state: link
    follow: false
    force: true
  loop: "{{ conda_links.items() | list + conda_alias_paths | zip(conda_aliases.values()) | list }}"
  vars:
    conda_alias_paths: "{{ conda_aliases | map('regex_replace', '^', '/opt/conda/envs/') }}"
    conda_links:
      /usr/local/bin/conda: /opt/conda/bin/conda
      /usr/local/bin/python: /opt/conda/bin/python
      /usr/local/bin/pip: /opt/conda/bin/pip
      /etc/profile.d/conda.sh: /opt/conda/etc/profile.d/conda.sh

# Amazon Linux 2 has a `python` of its own, on which its tools depend. Services and user data have /usr/local/bin
# first on their PATH.
- name: Leave the system's tools their own Python
  when: bakery_packager == 'yum'
  block:
    - name: Choose the Python by the script
      ansible.builtin.copy:
        src: python
        dest: /usr/local/bin/python
        mode: "0755"
        follow: false

    - name: Give amazon-linux-extras the system's PATH
      ansible.builtin.copy:
        dest: /usr/local/etc/amazon-linux-extras.conf
        content: "# It runs the first python on the PATH, and puts this folder in front.\nENVROOT=/usr/bin\n"
        mode: "0644"

# Only files that are not the user's yet: changing the rest would copy a parent's envs into this layer.
- name: Give conda to the login user
  ansible.builtin.command: "find /opt/conda ! -user {{ bakery_user }} -exec chown -h {{ bakery_user }}: {} +"
  changed_when: true
