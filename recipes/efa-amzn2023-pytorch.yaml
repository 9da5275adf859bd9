description: efa-amzn2023 with PyTorch in the env `pytorch`
extends: common/gate
base: {recipe: efa-amzn2023}
builder: {disk_gib: 80}
components:
  conda: {envs: {pytorch: {conda: [python=3.12], pip: [torch, numpy]}}}
