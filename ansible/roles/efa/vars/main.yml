---
efa_distro_packages: [rdma-core, ibverbs-providers, libfabric-bin, libfabric-dev, openmpi-bin, libopenmpi-dev, gcc]
