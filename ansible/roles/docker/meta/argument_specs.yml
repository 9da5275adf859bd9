---
argument_specs:
  main:
    short_description: Docker with GPU support
    options:
      docker_gpu:
        type: bool
        required: true
        description: Whether to install NVIDIA's container toolkit.
