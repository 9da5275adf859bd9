description: Amazon Linux 2 for p3dn, with PyTorch and the paths that ncluster scripts use
extends: common/top
base: {recipe: efa-amzn2-base}
components:
  nccl: {version: 2.26.5, source: conda-forge}
  aws_ofi_nccl: {source: source, version: 1.17.3}
  nccl_tests: {version: 2.17.6}
# Half of the 10 GB/s reported for two p3dn nodes in NVIDIA/nccl#235.
gate: {instance_type: p3dn.24xlarge, floor: 5, compare: paired}
