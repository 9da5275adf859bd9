---
description: Docker, with GPU support.
order: 110
scope: host
logic: Docker
formats: {toolkit_version: version}
