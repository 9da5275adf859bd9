---
argument_specs:
  main:
    short_description: The plugin that takes NCCL over EFA
    options:
      aws_ofi_nccl_source:
        type: str
        choices: [source, installer]
        default: source
        description: Compile it, or use the EFA installer's.
      aws_ofi_nccl_version:
        type: str
        description: Such as 1.19.2; required to compile it.
