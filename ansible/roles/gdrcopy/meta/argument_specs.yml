---
argument_specs:
  main:
    short_description: GDRCopy's library and module
    options:
      gdrcopy_version:
        type: str
        required: true
        description: Such as 2.5.1.
