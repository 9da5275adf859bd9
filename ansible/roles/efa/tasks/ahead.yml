---
- name: Have devtools install these packages with its own
  ansible.builtin.set_fact:
    __efa_packages_ahead: "{{ __efa_distro_host_packages + efa_distro_packages }}"
  when: efa_source == 'distro'
