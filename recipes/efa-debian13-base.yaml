description: Debian 13 with tools, conda, libfabric, Open MPI, CUDA and NCCL
os: debian13
targets: [p4d.24xlarge, p5.48xlarge]
components:
  devtools: {}
  conda: {}
  cuda: {version: "13.0"}
  efa: {source: distro}
  nccl: {version: 2.29.3}
