description: Ubuntu 22.04 with tools, conda, the driver, CUDA and EFA
extends: common/base
os: ubuntu2204
