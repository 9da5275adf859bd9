description: Only locked, with archives whose checksums bakery knows
os: ubuntu2404
targets: [p4d.24xlarge, p5.48xlarge]
components:
  devtools: {}
  nvidia_driver: {version: 580.167.08}
  gdrcopy: {version: 2.5.1}
  cuda: {version: 13.0.2, source: nvidia}
  efa: {version: 1.50.0}
  nccl: {version: 2.29.7, source: source}
  aws_ofi_nccl: {version: 1.19.0}
  nccl_tests: {version: 2.17.6}
  old_paths: {}
waive: [module-kernel]
