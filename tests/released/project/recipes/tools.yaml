description: A child with system, conda and pip packages
base: {recipe: base}
components:
  devtools: {packages: [iperf3]}
  conda: {envs: {train: {conda: [python=3.12], pip: [six], aliases: [pytorch_p36]}}}
gate: {suite: iperf3, instance_type: c5n.9xlarge, bandwidth: 200mbit, seconds: 1, repeats: 1}
