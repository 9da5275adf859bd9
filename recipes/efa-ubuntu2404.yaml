description: Ubuntu 24.04 for p4d and p5
extends: common/top
base: {recipe: efa-ubuntu2404-base}
components:
  nccl: {version: 2.29.3, source: conda-forge}
