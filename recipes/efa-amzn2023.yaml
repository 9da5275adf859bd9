description: Amazon Linux 2023 for p4d and p5
extends: common/top
base: {recipe: efa-amzn2023-base}
