description: Debian 13 for p4d and p5
extends: common/top
base: {recipe: efa-debian13-base}
components:
  nccl: null
  aws_ofi_nccl: {source: source, version: 1.19.2}
