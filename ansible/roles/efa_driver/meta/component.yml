---
description: "The `efa` module alone, for `efa: {source: distro}`."
# After NVIDIA's driver, against which the module is built.
order: 60
scope: host
builds_modules: true
only_for_a_kernel: true
formats: {version: version}
download: https://github.com/amzn/amzn-drivers/archive/refs/tags/efa_linux_{version}.tar.gz
checksums:
  # Of `git archive --prefix=TOP/ TAG | gzip -n`, as GitHub makes a tag's archive. Not compared with a download.
  https://github.com/amzn/amzn-drivers/archive/refs/tags/efa_linux_3.1.0.tar.gz: fbbf5c2fd52f2438a4ca402f1d183a20997d5466873301af76d053e0053e0f5d
releases:
  # The first with a CMake build.
  oldest: 1.12.0
  newest_known: "3.4"
  numbers: 3
  # Tags of amzn-drivers.
  known: [3.0.0, 3.1.0, 3.3.1, 3.4.1]
  # From the changelog of amzn-drivers.
  fails_on_kernel: {amzn2023: 2.6.0, ubuntu2204: 2.6.0, ubuntu2404: 3.0.0, debian13: 2.6.0}
