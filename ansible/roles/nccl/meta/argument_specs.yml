---
argument_specs:
  main:
    short_description: NCCL inside /usr/local/cuda
    options:
      nccl_version:
        type: str
        required: true
        description: Such as 2.29.3.
      nccl_source:
        type: str
        choices: [conda-forge, source]
        default: conda-forge
        description: A `tag` or `url` implies `source`.
      nccl_tag:
        type: str
        description: "A tag or commit of NVIDIA/nccl. Default: `vVERSION-1`."
      nccl_gencode:
        type: str
        required: true
        description: nvcc's options for the targets' GPUs. bakery computes it.
