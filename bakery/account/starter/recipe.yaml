# Try it for free with `bakery build @NAME@ --local`; `bakery recipes @NAME@` shows it merged.
description: Our team's image
base: {recipe: efa-debian13-base}
components:
  devtools: {packages: [htop]}
  # conda: {envs: {train: {conda: [python=3.12], pip: [torch]}}}
# files: {./scripts: /opt/scripts}
# roles: [./roles/mine]
# tags: {team: infra}
