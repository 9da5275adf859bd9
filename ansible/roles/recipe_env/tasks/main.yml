---
# PAM's /etc/environment would be simpler, but it cuts a value at # and cannot add to PATH.
# The name sorts last, so that these values win over those of other profiles.
- name: Write the recipe's env
  ansible.builtin.template:
    src: env.sh.j2
    dest: /etc/profile.d/zz-bakery-env.sh
    mode: "0644"

# For `ssh host command`, bash reads no profile. Debian's reads /etc/bash.bashrc, and the others only ~/.bashrc.
# Ours is the first line, since those files return early in a shell without a prompt.
- name: Have other shells read it
  ansible.builtin.lineinfile:
    path: "{{ item }}"
    line: "[ ! -r /etc/profile.d/zz-bakery-env.sh ] || . /etc/profile.d/zz-bakery-env.sh"
    insertbefore: BOF
  loop: "{{ ['/etc/bash.bashrc'] if bakery_packager == 'apt' else ['/etc/bashrc', '~' ~ bakery_user ~ '/.bashrc'] }}"
