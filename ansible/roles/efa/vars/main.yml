---
efa_distro_packages: [rdma-core, ibverbs-providers, libfabric-bin, libfabric-dev, openmpi-bin, libopenmpi-dev, gcc]

__efa_marker: "{{ bakery_inputs }}/efa-{{ efa_version }}-{{ kernel_release }}.done"
__efa_mpi_prefix: "{{ '/opt/amazon/openmpi' if __efa_openmpi.stat.exists else '/opt/amazon/openmpi5' }}"
__efa_prefixes: [/opt/amazon/efa, "{{ __efa_mpi_prefix }}"]
__efa_present_folders: "{{ __efa_folders.results | selectattr('stat.exists') | map(attribute='item') }}"
