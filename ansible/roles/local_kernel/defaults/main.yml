---
local_kernel_package: >-
  {{ local_kernel_packages[bakery_os]
     | default(undef(hint='--kernel knows no kernel for this system. Name its package in `vars`, as local_kernel_package.')) }}
