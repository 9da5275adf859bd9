---
- name: Require the facts of the role kernel
  ansible.builtin.assert:
    that: kernel_release is defined and kernel_compiler is defined
    fail_msg: Run the role `kernel` before nvidia_driver, which builds modules for the kernel that it finds.
    quiet: true

- name: Install the driver from its source
  ansible.builtin.include_tasks: "{{ nvidia_driver_source }}.yml"

- name: Spare efa_nv_peermem a second compile of the driver
  ansible.builtin.include_tasks: symbol_versions.yml
  when: kernel_release != ''

- name: Install what NVSwitch needs
  ansible.builtin.include_tasks: "{{ __nvidia_driver_extra }}.yml"
  loop: "{{ nvidia_driver_extras }}"
  loop_control:
    loop_var: __nvidia_driver_extra

- name: Install the unit that loads the driver where there is a GPU
  ansible.builtin.copy:
    src: bakery-gpu.service
    dest: /etc/systemd/system/bakery-gpu.service
    mode: "0644"

- name: Let NVIDIA's daemons start only where there is a GPU
  ansible.builtin.copy:
    src: needs-gpu.conf
    dest: /etc/systemd/system/{{ item }}.d/
    mode: "0644"
    directory_mode: "0755"
  loop: "{{ nvidia_driver_daemons }}"

- name: Start them at boot
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
  loop: "{{ nvidia_driver_daemons }}"

- name: Load UVM with the driver, and never nouveau
  ansible.builtin.template:
    src: modprobe.conf.j2
    dest: /etc/modprobe.d/bakery-nvidia.conf
    mode: "0644"
  notify: Rebuild the initramfs for the driver
  when: kernel_release != ''

- name: Rebuild the initramfs now, before other roles add modules
  ansible.builtin.meta: flush_handlers
