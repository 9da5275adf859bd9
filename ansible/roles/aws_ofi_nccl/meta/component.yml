---
description: The plugin that takes NCCL over EFA.
order: 90
requires: [cuda, efa, nccl]
logic: AwsOfiNccl
formats: {version: version}
checksums:
  # From Spack.
  https://github.com/aws/aws-ofi-nccl/releases/download/v1.19.0/aws-ofi-nccl-1.19.0.tar.gz: fd8ecd15f0de88e07b2194637938dadcf247ad3b5150651dfd0bb0c4bb32ff3c
  https://github.com/aws/aws-ofi-nccl/archive/v1.18.0.tar.gz: 12fd67f05872600c485d74b8e3c3a640d063322371170f3a9c17d67a5a2ca681
  https://github.com/aws/aws-ofi-nccl/archive/v1.17.2.tar.gz: 6676f49cdfbaa10e953f18aad55f25812e0a7e716692bc911a69fd55cab42181
  # Of `git archive --prefix=TOP/ TAG | gzip -n`, as GitHub makes a tag's archive. Not compared with a download.
  https://github.com/aws/aws-ofi-nccl/archive/v1.17.3.tar.gz: 0b3313e9ad48226cb143c8f1dead60bcd59a8083e582558ee44a438d58cc23c1
  https://github.com/aws/aws-ofi-nccl/archive/v1.19.2.tar.gz: 940a1458eeaa8bf619a24c10b2d317a665de6dc529874c921fa43f4d78da933e
  https://github.com/aws/aws-ofi-nccl/archive/v1.21.1.tar.gz: 64ed17ba1c948bc54dbc917bcaa2e5b619d28f019e3042546aab8b381b5d804d
releases:
  oldest: 1.7.0
  newest_known: "1.23"
  numbers: 3
  # From its release notes, and the EFA installer's changelog.
  known: [1.13.2, 1.14.2, 1.15.0, 1.16.3, 1.17.3, 1.18.0, 1.19.2, 1.20.0, 1.21.1, 1.22.0]
