description: Amazon Linux 2023 for MPI over EFA on Graviton
os: amzn2023
arch: arm64
targets: [c7gn.16xlarge, hpc7g.16xlarge]
components:
  devtools: {}
  efa: {version: 1.50.0}
gate: {suite: fabric}
