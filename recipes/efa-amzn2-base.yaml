description: Amazon Linux 2 with tools, PyTorch, the driver, CUDA and EFA
extends: common/base
os: amzn2
targets: [p3dn.24xlarge]
builder: {disk_gib: 80}
components:
  conda:
    envs:
      # The last PyTorch whose wheels run on this glibc.
      pytorch: {conda: [python=3.11], pip: [torch==2.6.0, numpy], aliases: [pytorch_p36]}
  nvidia_driver: {version: 570.195.03}
  gdrcopy: {version: 2.4.4}
  cuda: {version: "12.4"}
  efa: {version: 1.49.0}
