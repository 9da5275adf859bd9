---
argument_specs:
  main:
    short_description: nccl-tests with MPI
    options:
      nccl_tests_gencode:
        type: str
        required: true
        description: nvcc's options for the targets' GPUs.
