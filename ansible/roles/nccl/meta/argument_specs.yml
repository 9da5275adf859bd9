---
argument_specs:
  main:
    short_description: NCCL inside /usr/local/cuda
    options:
      nccl_source:
        type: str
        required: true
        description: conda-forge or source.
      nccl_gencode:
        type: str
        required: true
        description: nvcc's options for the targets' GPUs.
