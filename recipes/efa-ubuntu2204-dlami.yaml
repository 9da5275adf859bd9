description: The Deep Learning Base AMI, which brings the driver, CUDA and EFA, with NCCL and nccl-tests
extends: common/top
os: ubuntu2204
base: {ssm: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id}
targets: [p4d.24xlarge, p5.48xlarge]
builder: {disk_gib: 120}
components:
  devtools: {}
  conda: {}
  efa: {source: base}
