---
argument_specs:
  main:
    short_description: The efa kernel module, from amzn-drivers
    options:
      efa_driver_version:
        type: str
        required: true
        description: A release of amzn-drivers, such as 3.1.0.
