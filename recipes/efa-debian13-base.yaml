description: Debian 13 with tools, conda, the driver, CUDA, libfabric, Open MPI and NCCL
extends: common/base
os: debian13
components:
  efa: {source: distro, version: null}
  efa_driver: {version: 3.1.0}
  nccl: {version: 2.29.3}
