---
- name: Build under DKMS the module {{ __efa_driver_module }}
  ansible.builtin.script: build.sh
  environment:
    bakery_bin: "{{ bakery_bin }}"
    kernel_release: "{{ kernel_release }}"
    module_sources: "{{ __efa_driver_sources }}"
    module_dkms_name: "{{ __efa_driver_dkms_name }}"

- name: Make the folders of the modules' settings
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: [/etc/modules-load.d, /etc/modprobe.d]

- name: Load it at boot
  ansible.builtin.copy:
    dest: /etc/modules-load.d/bakery-{{ __efa_driver_dkms_name }}.conf
    content: "{{ __efa_driver_module }}\n"
    mode: "0644"

- name: Look for its list of the modules that must be loaded first
  ansible.builtin.stat:
    path: "{{ __efa_driver_sources }}/conf/{{ __efa_driver_module }}-modprobe.conf"
  register: __efa_driver_softdeps

- name: Install that list
  ansible.builtin.copy:
    src: "{{ __efa_driver_softdeps.stat.path }}"
    remote_src: true
    dest: /etc/modprobe.d/bakery-{{ __efa_driver_dkms_name }}.conf
    mode: "0644"
  when: __efa_driver_softdeps.stat.exists
