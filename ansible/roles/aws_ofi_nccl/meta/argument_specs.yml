---
argument_specs:
  main:
    short_description: The plugin that takes NCCL over EFA
    options:
      aws_ofi_nccl_source:
        type: str
        required: true
        description: source or installer.
