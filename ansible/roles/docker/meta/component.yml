---
description: Docker, with GPU support.
order: 110
scope: host
logic: Docker
formats: {toolkit_version: version}
releases:
  option: toolkit_version
  # Tags of NVIDIA's container toolkit.
  known: [1.19.1, 1.20.1]
