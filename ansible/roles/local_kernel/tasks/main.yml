---
# Only under `build --local --kernel`. On AWS the base image brings the kernel, and the builder runs it.

# By default dracut packs only the drivers for the hardware that it sees, which is the host's.
- name: Have dracut pack the drivers of a virtio disk
  ansible.builtin.copy:
    src: 90-bakery-local-kernel.conf
    dest: /etc/dracut.conf.d/
    mode: "0644"
    directory_mode: "0755"
  when: bakery_packager != 'apt'

- name: Ask whether a parent has brought a kernel
  ansible.builtin.command: "{{ bakery_bin }}/image-kernel --newest"
  register: __local_kernel_inherited
  changed_when: false

- name: Install the kernel of the system's AMI
  when: __local_kernel_inherited.stdout == ''
  block:
    - name: Install its packages
      ansible.builtin.command: "{{ bakery_bin }}/packages install {{ __local_kernel_by_packager[bakery_packager] }}"
      changed_when: true

    - name: Install its topic of amazon-linux-extras
      ansible.builtin.command: "{{ bakery_bin }}/retry amazon-linux-extras install -y {{ local_kernel_package }}"
      changed_when: true
      when: bakery_packager == 'yum'

    - name: Withdraw its request for a reboot, which would not start it in a container
      ansible.builtin.file:
        path: /run/reboot-required
        state: absent

- name: Ask for the kernel's release
  ansible.builtin.command: "{{ bakery_bin }}/image-kernel --newest"
  register: __local_kernel_newest
  changed_when: false

- name: Make what an RPM's scripts may leave out where there is no boot loader
  vars:
    __local_kernel_release: "{{ __local_kernel_newest.stdout }}"
  block:
    - name: Index the modules
      ansible.builtin.command:
        cmd: depmod {{ __local_kernel_release }}
        creates: /lib/modules/{{ __local_kernel_release }}/modules.dep

    # Not `copy`, which wants the source even where the destination exists.
    - name: Put the kernel into /boot
      ansible.builtin.command:
        cmd: cp /lib/modules/{{ __local_kernel_release }}/vmlinuz /boot/vmlinuz-{{ __local_kernel_release }}
        creates: /boot/vmlinuz-{{ __local_kernel_release }}

    - name: Make the initramfs
      ansible.builtin.command:
        cmd: dracut --force --kver {{ __local_kernel_release }}
        creates: /boot/initramfs-{{ __local_kernel_release }}.img
      when: bakery_packager != 'apt'

# Installers and users' roles build modules for `uname -r`, which in a container is the host's kernel.
- name: Keep the real uname, which the clean-up puts back
  ansible.builtin.command:
    cmd: cp -p /usr/bin/uname {{ bakery_inputs }}/uname
    creates: "{{ bakery_inputs }}/uname"

- name: Let uname name the image's kernel during the bake
  ansible.builtin.template:
    src: uname.sh.j2
    dest: /usr/bin/uname
    mode: "0755"
