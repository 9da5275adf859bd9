description: Amazon Linux 2023 with tools, conda, the driver, CUDA and EFA
extends: common/base
os: amzn2023
