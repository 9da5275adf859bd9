---
description: NVIDIA's driver, under DKMS.
order: 30
scope: host
logic: NvidiaDriver
builds_modules: true
only_for_a_kernel: true
formats: {version: version}
releases:
  newest_known: "620"
  numbers: 2
  # From AWS ParallelCluster's image tests.
  fails_on_kernel: {amzn2023: "570.172.08", ubuntu2404: "570.172.08"}
