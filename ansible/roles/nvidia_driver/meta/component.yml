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
  # For data centres, which are the ones that the role downloads.
  known: [570.211.01, 575.57.08, 580.196.07, 590.48.01, 595.91.07, 610.57.04, 615.71.09]
  # From AWS ParallelCluster's image tests.
  fails_on_kernel: {amzn2023: "570.172.08", ubuntu2404: "570.172.08"}
