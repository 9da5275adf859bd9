---
# By itself, efa_nv_peermem's build compiles the whole driver again, only to learn its symbol versions.
- name: Offer the installed driver's symbol versions
  ansible.builtin.copy:
    src: symbol_versions/
    dest: /var/lib/bakery-symbol-versions/nvidia-installed/
    mode: "0644"
    directory_mode: "0755"

- name: Have DKMS build efa_nv_peermem with those
  ansible.builtin.copy:
    src: efa-nv-peermem.conf
    dest: /etc/dkms/
    mode: "0644"
