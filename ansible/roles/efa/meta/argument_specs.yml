---
argument_specs:
  main:
    short_description: rdma-core, libfabric and Open MPI
    options:
      efa_source:
        type: str
        choices: [installer, distro, base]
        default: installer
        description: AWS's installer, Debian 13's packages, or what the base image has.
      efa_version:
        type: str
        description: The installer's, such as 1.50.0.
      efa_signature:
        type: bool
        description: "Verify `URL.sig` against AWS's key. Default: if no checksum is known or given."
      efa_key_url:
        type: str
        description: Where that key is; its fingerprint stays pinned.
