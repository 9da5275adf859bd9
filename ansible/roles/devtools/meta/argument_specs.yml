---
argument_specs:
  main:
    short_description: Compilers and the tools that launchers expect
    options:
      devtools_packages:
        type: list
        elements: str
        default: []
        description: More system packages.
