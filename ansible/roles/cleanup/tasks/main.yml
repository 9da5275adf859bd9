---
- name: List the folders that the image will not hold
  ansible.builtin.command:
    cmd: "{{ bakery_python }} - {{ bakery_inputs }}/left_out.json"
    stdin: "{{ lookup('ansible.builtin.file', 'left_out.py') }}"
    removes: "{{ bakery_inputs }}"

- name: Find conda's and Python's packages
  ansible.builtin.command:
    cmd: "{{ bakery_python }} - {{ bakery_inputs }} {{ bakery_packager }}"
    stdin: "{{ lookup('ansible.builtin.file', 'environments.py') }}"
    removes: "{{ bakery_inputs }}"

- name: Write the manifest
  ansible.builtin.command:
    cmd: "{{ bakery_python }} - {{ bakery_inputs }} /etc/bakery/manifest.json {{ bakery_packager }}"
    stdin: "{{ lookup('ansible.builtin.file', 'inventory.py') }}"
    removes: "{{ bakery_inputs }}"

# One last task, from standard input: it removes the key and the folders that another task would need.
- name: Remove keys, machine id, caches and logs
  ansible.builtin.command:
    cmd: sh -s
    stdin: "{{ lookup('ansible.builtin.file', 'wipe.sh') }}"
  environment:
    bakery_inputs: "{{ bakery_inputs }}"
    bakery_bin: "{{ bakery_bin }}"
    bakery_build: "{{ bakery_build }}"
    bakery_container: "{{ bakery_container | ternary('true', 'false') }}"
  changed_when: true
