---
argument_specs:
  main:
    short_description: nccl-tests with MPI
    options:
      nccl_tests_version:
        type: str
        required: true
        description: Such as 2.19.6.
      nccl_tests_gencode:
        type: str
        required: true
        description: nvcc's options for the targets' GPUs. bakery computes it.
