---
# Only under `build --local --kernel`. On AWS the base image brings the kernel, and the builder runs it.
- name: Install the kernel of the system's AMI
  ansible.builtin.script: install {{ bakery_packager }} {{ local_kernel_packages[bakery_os] }}

- name: Let uname name that kernel during the bake
  ansible.builtin.script: pose
