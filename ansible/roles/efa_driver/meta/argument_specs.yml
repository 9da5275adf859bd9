---
argument_specs:
  main:
    short_description: The efa kernel module, from amzn-drivers
    options:
      efa_driver_version:
        type: str
        required: true
        description: The version.
