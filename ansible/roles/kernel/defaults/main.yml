---
# Where a gcc other than the default comes from, by package manager.
kernel_gcc_packages:
  apt:
    name: gcc-{{ __kernel_gcc_major }}
    path: /usr/bin/gcc-{{ __kernel_gcc_major }}
  dnf: &amazon_linux
    name: gcc{{ __kernel_gcc_major }}
    path: /usr/bin/gcc{{ __kernel_gcc_major }}-gcc
  yum: *amazon_linux
