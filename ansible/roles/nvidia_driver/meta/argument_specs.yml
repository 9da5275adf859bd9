---
argument_specs:
  main:
    short_description: NVIDIA's driver under DKMS
    options:
      nvidia_driver_version:
        type: str
        required: true
        description: The full version, such as 580.167.08.
      nvidia_driver_source:
        type: str
        choices: [runfile, distro]
        default: runfile
        description: "`distro` is Debian's non-free package."
      nvidia_driver_flavour:
        type: str
        choices: [open, proprietary]
        description: "Default: what the targets need."
      nvidia_driver_extras:
        type: list
        elements: str
        choices: [fabric_manager, nvlsm]
        required: true
        description: What the targets' NVSwitches need. bakery computes it.
      nvidia_driver_no_gsp:
        type: bool
        required: true
        description: Whether to turn the GSP firmware off. bakery computes it.
