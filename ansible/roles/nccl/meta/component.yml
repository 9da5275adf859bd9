---
description: NCCL, inside /usr/local/cuda.
order: 80
requires: [cuda]
logic: Nccl
in_a_child: replace
formats: {version: version, tag: git_ref}
checksums:
  # From Spack.
  https://github.com/NVIDIA/nccl/archive/v2.27.7-1.tar.gz: 98e6262bd55932c51e7c8ffc50cc764f019e4b94a8fd6694d839ae828ec8d128
  https://github.com/NVIDIA/nccl/archive/v2.29.7-1.tar.gz: e67239212c395bfdb398a7519491840d06fdf6b599c299f97c7ed0109777bba1
releases:
  newest_known: "2.32"
  numbers: 3
  # Its tags.
  known: [2.21.5, 2.23.4, 2.26.6, 2.27.7, 2.28.9, 2.29.7, 2.30.7, 2.31.2, 2.32.6]
