---
- name: Write the manifest
  ansible.builtin.command:
    cmd: "{{ bakery_python }} - {{ bakery_inputs }}/manifest.json /etc/bakery/manifest.json {{ bakery_packager }}"
    stdin: "{{ lookup('ansible.builtin.file', 'inventory.py') }}"
  changed_when: true

# Last, and from standard input: it removes the key and the folders that Ansible works with.
- name: Remove keys, machine id, caches and logs
  ansible.builtin.command:
    cmd: sh -s
    stdin: "{{ lookup('ansible.builtin.file', 'wipe') }}"
  changed_when: true
