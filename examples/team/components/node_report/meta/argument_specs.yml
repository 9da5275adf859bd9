---
# A recipe writes these without the prefix: `version` and `mounts`.
argument_specs:
  main:
    short_description: Installs node-report
    options:
      node_report_version:
        type: str
        required: true
        description: The release to install.
      node_report_mounts:
        type: list
        elements: str
        default: [/]
        description: The folders whose free space it reports.
