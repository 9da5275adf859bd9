---
# Services and user data have /usr/local/bin first on their PATH.
- name: Choose the Python by the script
  ansible.builtin.copy:
    src: python.sh
    dest: /usr/local/bin/python
    mode: "0755"
    follow: false

- name: Give amazon-linux-extras the system's PATH
  ansible.builtin.copy:
    dest: /usr/local/etc/amazon-linux-extras.conf
    content: |
      # It runs the first python on the PATH, and puts this folder in front.
      ENVROOT=/usr/bin
    mode: "0644"
