description: Ubuntu 22.04 for p4d and p5
extends: common/top
base: {recipe: efa-ubuntu2204-base}
