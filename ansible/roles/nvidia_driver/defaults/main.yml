---
# By package manager. Each is followed by the kernel's release.
nvidia_driver_initramfs_commands:
  apt: update-initramfs -u -k
  dnf: dracut --force --kver
  yum: dracut --force --kver
