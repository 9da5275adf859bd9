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

- name: Install the unit that loads the driver where there is a GPU
  ansible.builtin.copy:
    src: bakery-gpu.service
    dest: /etc/systemd/system/bakery-gpu.service
    mode: "0644"

# The runfile brings the daemon but no unit for it. Debian's package has one.
- name: Install the persistence daemon's unit
  ansible.builtin.copy:
    src: nvidia-persistenced.service
    dest: /etc/systemd/system/nvidia-persistenced.service
    mode: "0644"
  when: nvidia_driver_source == 'runfile'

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

- name: Configure the modules
  when: kernel_release | length > 0
  block:
    # Debian reaches its renamed module through an `install nvidia` rule, which a softdep of that name would cancel.
    - name: Load UVM with the driver, and never nouveau
      ansible.builtin.copy:
        dest: /etc/modprobe.d/bakery-nvidia.conf
        content: |
          blacklist nouveau
          {% if nvidia_driver_source == 'runfile' %}
          softdep nvidia post: nvidia-uvm
          {% endif %}
          {% if nvidia_driver_no_gsp %}
          options {{ 'nvidia' if nvidia_driver_source == 'runfile' else 'nvidia-current' }} NVreg_EnableGpuFirmware=0
          {% endif %}
        mode: "0644"

    - name: Rebuild the initramfs
      ansible.builtin.command: "{{ 'update-initramfs -u -k' if bakery_packager == 'apt' else 'dracut --force --kver' }} {{ kernel_release }}"
      changed_when: true
