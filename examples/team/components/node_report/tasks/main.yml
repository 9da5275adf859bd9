---
- name: Make the folder for the team's tools
  ansible.builtin.file:
    path: /opt/team/bin
    state: directory
    mode: "0755"

# bakery has fetched the download, and compared its checksum with the one in bakery.lock.
- name: Install node-report
  ansible.builtin.copy:
    src: "{{ node_report_archive }}"
    dest: /opt/team/bin/node-report
    remote_src: true
    mode: "0755"

- name: List the folders that it reports
  ansible.builtin.copy:
    dest: /etc/node-report.mounts
    content: "{{ node_report_mounts | join('\n') }}\n"
    mode: "0644"
