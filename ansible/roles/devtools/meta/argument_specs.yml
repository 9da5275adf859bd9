---
argument_specs:
  main:
    short_description: Compilers and the tools that launchers expect
    options:
      devtools_packages:
        type: list
        required: true
        description: More system packages.
