---
argument_specs:
  main:
    short_description: Docker with GPU support
    options:
      docker_gpu:
        type: bool
        default: true
        description: Install NVIDIA's container toolkit, which is the download.
      docker_toolkit_version:
        type: str
        default: 1.19.1
        description: Its version.
