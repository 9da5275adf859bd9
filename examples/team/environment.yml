---
name: train
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pyyaml
  - pip
  - pip:
      - tqdm>=4.66
