---
argument_specs:
  main:
    short_description: CUDA at /usr/local/cuda
    options:
      cuda_release:
        type: str
        required: true
        description: The major and minor version.
      cuda_source:
        type: str
        required: true
        description: conda-forge or nvidia.
