---
# Amazon Linux 2's `cmake` is too old, and the build takes `cmake3` where there is one.
efa_driver_cmake_package: "{{ 'cmake3' if bakery_packager == 'yum' else 'cmake' }}"
