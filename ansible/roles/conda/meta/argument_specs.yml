---
argument_specs:
  main:
    short_description: conda at /opt/conda, and named envs
    options:
      conda_envs:
        type: list
        elements: str
        required: true
        description: The names of the envs to create. bakery computes it.
      conda_aliases:
        type: dict
        required: true
        description: Env names by alias. bakery computes it.
      conda_variables:
        type: dict
        default: {}
        description: By env, the variables that its activation sets. bakery computes it.
