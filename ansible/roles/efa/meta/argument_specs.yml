---
argument_specs:
  main:
    short_description: rdma-core, libfabric and Open MPI
    options:
      efa_source:
        type: str
        required: true
        description: installer, distro or base.
      efa_signature:
        type: bool
        required: true
        description: Whether to verify the installer's signature.
