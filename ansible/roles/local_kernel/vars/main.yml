---
# The kernel that each system's AMI boots. On Amazon Linux 2 it is a topic of amazon-linux-extras.
local_kernel_packages:
  amzn2: kernel-5.10
  amzn2023: kernel6.12
  ubuntu2204: linux-image-aws
  ubuntu2404: linux-image-aws
  debian12: "{{ local_kernel_debian }}"
  debian13: "{{ local_kernel_debian }}"
local_kernel_debian: linux-image-cloud-{{ 'amd64' if bakery_arch == 'x86_64' else bakery_arch }}

# The kernel, and the tool that makes its initramfs.
__local_kernel_by_packager:
  apt: "{{ local_kernel_package }} initramfs-tools"
  dnf: "{{ local_kernel_package }} dracut"
  yum: dracut
