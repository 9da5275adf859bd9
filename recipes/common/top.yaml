# What changes often, on top of a base. conda-forge's NCCL needs a newer C++ runtime than most systems have.
extends: common/gate
components:
  nccl: {version: 2.29.7, source: source}
  aws_ofi_nccl: {source: installer}
  nccl_tests: {version: 2.19.6}
  old_paths: {}
