---
# The major version of the gcc that built the kernel. It is empty if the kernel does not say.
__kernel_gcc_major: >-
  {{ __kernel_configuration.content | b64decode
     | regex_findall('^CONFIG_GCC_VERSION=([0-9]+)[0-9]{4}$', multiline=true) | join }}
__kernel_default_gcc_suits: "{{ __kernel_gcc_major in ['', __kernel_default_gcc.stdout | split('.') | first] }}"
