# The floor is AWS ParallelCluster's pass mark for two p4d nodes. For p5.48xlarge that mark is 250.
gate: {suite: nccl, instance_type: p4d.24xlarge, nodes: 2, size: 1G, repeats: 3, floor: 26, compare: paired}
