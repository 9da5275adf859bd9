---
checks:
  - name: ~/anaconda3 has conda
    when: "'conda' in bakery_components"
    run: ~/anaconda3/bin/conda --version

  - name: /opt/amazon/efa/bin has mpirun and fi_info
    when: "'efa' in bakery_components"
    run: |
      own_mpi_session
      /opt/amazon/efa/bin/mpirun -np 1 true
      /opt/amazon/efa/bin/fi_info --version

  - name: ~/packages has nccl-tests, and /usr/local/cuda/lib has NCCL
    when: "'nccl_tests' in bakery_components"
    run: ls ~/packages/nccl-tests/build/all_reduce_perf /usr/local/cuda/lib/libnccl.so /usr/local/cuda/lib64/libnccl.so
