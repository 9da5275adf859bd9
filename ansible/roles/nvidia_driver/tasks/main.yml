---
- name: Install the driver from NVIDIA's runfile
  ansible.builtin.script: runfile {{ nvidia_driver_version }} {{ nvidia_driver_flavour }} '{{ kernel_release }}' '{{ kernel_compiler }}'
  when: nvidia_driver_source == 'runfile'

- name: Install the driver from Debian
  ansible.builtin.script: distro {{ nvidia_driver_flavour }}
  when: nvidia_driver_source == 'distro'

- name: Install what NVSwitch needs
  ansible.builtin.script: "{{ item }}"
  loop: "{{ nvidia_driver_extras }}"

- name: Configure the modules
  when: kernel_release | length > 0
  block:
    - name: Load UVM with the driver, and never nouveau
      ansible.builtin.copy:
        dest: /etc/modprobe.d/bakery-nvidia.conf
        content: |
          blacklist nouveau
          softdep nvidia post: nvidia-uvm
          {{ 'options nvidia NVreg_EnableGpuFirmware=0' if nvidia_driver_no_gsp else '' }}
        mode: "0644"

    - name: Rebuild the initramfs
      ansible.builtin.command: "{{ 'update-initramfs -u -k' if bakery_packager == 'apt' else 'dracut --force --kver' }} {{ kernel_release }}"
      changed_when: true
