---
- name: Make the folder of DKMS's settings
  ansible.builtin.file:
    path: /etc/dkms
    state: directory
    mode: "0755"
  when: kernel_release != ''

# DKMS clears CC, and reads this after the module's own configuration.
- name: Have DKMS use the kernel's compiler
  ansible.builtin.template:
    src: dkms.conf.j2
    dest: /etc/dkms/nvidia.conf
    mode: "0644"
  when: kernel_release != ''

- name: Install the driver from NVIDIA's runfile
  ansible.builtin.script:
    cmd: install-runfile.sh
    creates: "{{ __nvidia_driver_marker_stem }}-runfile.done"
  environment:
    bakery_bin: "{{ bakery_bin }}"
    bakery_build: "{{ bakery_build }}"
    nvidia_driver_version: "{{ nvidia_driver_version }}"
    nvidia_driver_flavour: "{{ nvidia_driver_flavour }}"
    kernel_release: "{{ kernel_release }}"
    kernel_compiler: "{{ kernel_compiler }}"
    done_marker: "{{ __nvidia_driver_marker_stem }}-runfile.done"
  notify: Rebuild the initramfs for the driver

- name: Look for the modules' sources
  ansible.builtin.stat:
    path: /usr/src/nvidia-{{ nvidia_driver_version }}
  register: __nvidia_driver_sources

# Where it cannot read the driver's symbol versions, efa_nv_peermem's build runs a plain `make` here for them. That
# would fail with another compiler than the kernel's. GNU Make reads this file in place of Makefile.
- name: Have a plain make use the kernel's compiler
  ansible.builtin.copy:
    dest: "{{ __nvidia_driver_sources.stat.path }}/GNUmakefile"
    content: |
      CC := {{ kernel_compiler }}
      include Makefile
    mode: "0644"
  when: kernel_release != '' and __nvidia_driver_sources.stat.exists

# The runfile brings the daemon but no unit for it. Debian's package has one.
- name: Install the persistence daemon's unit
  ansible.builtin.copy:
    src: nvidia-persistenced.service
    dest: /etc/systemd/system/nvidia-persistenced.service
    mode: "0644"
