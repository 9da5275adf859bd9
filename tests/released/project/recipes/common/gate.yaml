gate: {suite: nccl, instance_type: p4d.24xlarge, nodes: 2, size: 1G, repeats: 2, floor: 26}
