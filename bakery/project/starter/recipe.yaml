# yaml-language-server: $schema=recipe.schema.json
# Try it for free with `bakery build @NAME@ --local`; `bakery recipes @NAME@` shows it merged.
description: Our team's image
base: {recipe: efa-debian13-base}
components:
  devtools: {packages: [htop, iperf3]}
  # conda: {envs: {train: {conda: [python=3.12], pip: [torch]}}}
# What `bakery qualify` asks before an image may become stable.
gate: {suite: iperf3, instance_type: c5n.9xlarge}
# files: {./scripts: /opt/scripts}
# roles: [./roles/mine]
# tags: {team: infra}
