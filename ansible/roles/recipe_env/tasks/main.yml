---
# PAM's /etc/environment would be simpler, but it cuts a value at # and cannot add to PATH.
- name: Write the recipe's env
  ansible.builtin.template:
    src: env.sh.j2
    dest: "{{ recipe_env_profile }}"
    mode: "0644"

# For `ssh host command`, bash reads no profile. Debian's reads /etc/bash.bashrc. Others read only ~/.bashrc, which as a
# rule reads /etc/bashrc, and that reads the profiles.
- name: Find the file that other shells read
  ansible.builtin.shell:
    cmd: |
      own=$(getent passwd {{ bakery_user | quote }}) && own=${own%:*} && own=${own##*:}/.bashrc
      if [ -e /etc/bash.bashrc ]; then
        echo /etc/bash.bashrc
      elif ! grep -qs '^[^#]*/etc/bashrc' "$own"; then
        runuser -u {{ bakery_user | quote }} -- touch "$own" && echo "$own"
      fi
  register: __recipe_env_files
  changed_when: false

# As the first line, since such a file returns early in a shell without a prompt.
- name: Have other shells read the env
  ansible.builtin.lineinfile:
    path: "{{ item }}"
    line: "[ ! -r {{ recipe_env_profile }} ] || . {{ recipe_env_profile }}"
    insertbefore: BOF
  loop: "{{ __recipe_env_files.stdout_lines }}"
