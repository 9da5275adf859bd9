---
argument_specs:
  main:
    short_description: conda at /opt/conda, and named envs
    options:
      conda_envs:
        type: list
        required: true
        description: The names of the envs to create.
      conda_aliases:
        type: dict
        required: true
        description: Env names by alias.
