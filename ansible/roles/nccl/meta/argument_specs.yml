---
argument_specs:
  main:
    short_description: NCCL inside /usr/local/cuda
    options:
      nccl_version:
        type: str
        required: true
        description: The version.
