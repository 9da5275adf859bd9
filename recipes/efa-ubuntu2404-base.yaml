description: Ubuntu 24.04 with tools, conda, the driver, CUDA and EFA
extends: common/base
os: ubuntu2404
components:
  # For its 7.0 kernel.
  nvidia_driver: {version: 595.91.07}
  gdrcopy: {version: 2.5.2}
