---
argument_specs:
  main:
    short_description: CUDA at /usr/local/cuda
    options:
      cuda_version:
        type: str
        required: true
        description: Such as 13.0.
      cuda_source:
        type: str
        choices: [conda-forge, nvidia]
        default: conda-forge
        description: conda-forge's compiler and runtime, or NVIDIA's full toolkit.
      cuda_packages:
        type: list
        elements: str
        default: []
        description: More of conda-forge's CUDA, such as libcublas-dev.
      cuda_release:
        type: str
        required: true
        description: The major and minor version. bakery computes it.
