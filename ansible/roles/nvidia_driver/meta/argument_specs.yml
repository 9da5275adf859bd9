---
argument_specs:
  main:
    short_description: NVIDIA's driver under DKMS
    options:
      nvidia_driver_version:
        type: str
        required: true
        description: The full version.
      nvidia_driver_source:
        type: str
        required: true
        description: runfile or distro.
      nvidia_driver_flavour:
        type: str
        required: true
        description: open or proprietary.
      nvidia_driver_extras:
        type: list
        required: true
        description: fabric_manager and nvlsm, as the targets need them.
      nvidia_driver_no_gsp:
        type: bool
        required: true
        description: Whether to turn the GSP firmware off.
