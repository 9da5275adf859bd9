---
- name: Install a compiler
  ansible.builtin.command: "{{ bakery_bin }}/build-tools"
  register: __gdrcopy_packages
  changed_when: "'changed' in __gdrcopy_packages.stdout_lines"

- name: Make a folder to build in
  ansible.builtin.file:
    path: "{{ gdrcopy_build_folder }}"
    state: directory
    mode: "0755"

- name: Unpack the download
  ansible.builtin.unarchive:
    src: "{{ gdrcopy_archive }}"
    remote_src: true
    dest: "{{ gdrcopy_build_folder }}"
    owner: root
    group: root
    mode: go-w

- name: Find the sources, whatever the archive calls its top folder
  ansible.builtin.find:
    paths: "{{ gdrcopy_build_folder }}"
    patterns: gdrapi.h
    recurse: true
  register: __gdrcopy_header

- name: Require them
  ansible.builtin.assert:
    that: __gdrcopy_header.matched > 0
    fail_msg: The download of gdrcopy holds no include/gdrapi.h. Give it the `url` of GDRCopy's sources.
    quiet: true

- name: Compile and install the library
  bakery_compile:
    script: build.sh
    source: "{{ __gdrcopy_top }}"
    installs: [/usr/local/include, /usr/local/lib]

- name: Put it on the loader's path
  ansible.builtin.copy:
    dest: /etc/ld.so.conf.d/bakery-gdrcopy.conf
    content: "/usr/local/lib\n"
    mode: "0644"

- name: Update the loader's cache
  ansible.builtin.command: ldconfig
  changed_when: false
