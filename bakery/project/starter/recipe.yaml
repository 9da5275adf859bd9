# yaml-language-server: $schema=recipe.schema.json
# Try it for free with `bakery build @NAME@ --local`; `bakery recipes @NAME@` shows it merged.
description: Our team's image
base: {recipe: efa-debian13-base}
components:
  devtools: {packages: [htop, iperf3]}
  # conda: {envs: {train: {conda: [python=3.12], pip: [torch]}}}
# What `bakery qualify` asks before an image may become stable.
gate: {suite: iperf3, instance_type: c5n.9xlarge}
# tags: {team: infra}
# env: {NCCL_DEBUG: WARN}
# scripts: [{run: "echo 'set -o vi' >>~/.bashrc", user: login}]
# A path starts at the folder of this file, so ./roles/example is recipes/roles/example.
# roles: [./roles/example]
# files: {./tools: /opt/tools}
# `bakery docs recipes` has every key.
