---
# From NVIDIA's archive and not a package, so that no upgrade can part it from the driver's version.
- name: Install the fabric manager
  ansible.builtin.script:
    cmd: install-fabric-manager.sh
    creates: "{{ __nvidia_driver_marker_stem }}-fabric_manager.done"
  environment:
    bakery_bin: "{{ bakery_bin }}"
    done_marker: "{{ __nvidia_driver_marker_stem }}-fabric_manager.done"

- name: Put its library on the loader's path
  ansible.builtin.copy:
    dest: /etc/ld.so.conf.d/bakery-fabric-manager.conf
    content: "/usr/local/lib/nvidia\n"
    mode: "0644"

- name: Update the loader's cache
  ansible.builtin.command: ldconfig
  changed_when: false
