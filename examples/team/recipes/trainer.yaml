description: The team's image for CPU nodes
extends: common/team
os: debian13
targets: [c5n.9xlarge]

# Two nodes must reach 1 Gbit/s over TCP before an image becomes stable.
gate: {suite: iperf3, nodes: 2, repeats: 3, seconds: 2, floor: 1}
