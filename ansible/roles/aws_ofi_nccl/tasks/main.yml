---
- name: Build the plugin from its source
  ansible.builtin.import_tasks: source.yml
  when: aws_ofi_nccl_source == 'source'

- name: Look for the plugin
  ansible.builtin.find:
    paths: "{{ __aws_ofi_nccl_prefix }}"
    patterns: libnccl-net*.so
    file_type: any
    recurse: true
  register: __aws_ofi_nccl_found

- name: Require it
  ansible.builtin.assert:
    that: __aws_ofi_nccl_found.matched > 0
    fail_msg: "There is no plugin under {{ __aws_ofi_nccl_prefix }}. Compile one: give aws_ofi_nccl a version."
    quiet: true

# NCCL must find it without LD_LIBRARY_PATH, which launchers overwrite.
- name: Put it on the loader's path
  ansible.builtin.copy:
    dest: /etc/ld.so.conf.d/000-bakery-aws-ofi-nccl.conf
    content: "{{ __aws_ofi_nccl_plugin | dirname }}\n"
    mode: "0644"

- name: Update the loader's cache, and ask it for the plugin and the C library
  ansible.builtin.shell:
    cmd: |
      set -eo pipefail
      ldconfig
      ldconfig -p | grep -F -e 'libnccl-net.so ' -e 'libc.so.6 '
    executable: /bin/bash
  register: __aws_ofi_nccl_cached
  changed_when: false

# In some releases that name is only a link, which ldconfig leaves out. The system's own folder needs no cache.
- name: Link libnccl-net.so beside the C library
  ansible.builtin.file:
    src: "{{ __aws_ofi_nccl_plugin }}"
    dest: "{{ __aws_ofi_nccl_libc | dirname }}/libnccl-net.so"
    state: link
    follow: false
    force: true
  when: "'libnccl-net.so ' not in __aws_ofi_nccl_cached.stdout"
