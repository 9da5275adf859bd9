---
argument_specs:
  main:
    short_description: rdma-core, libfabric and Open MPI
    options:
      efa_source:
        type: str
        required: true
        description: Where they come from.
