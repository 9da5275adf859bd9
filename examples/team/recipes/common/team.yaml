# What every image of the team has. A recipe takes it in with `extends`. Paths start from this file's folder.
components:
  conda:
    envs:
      train: {file: ../../environment.yml}
  # The team's own component: components/node_report.
  node_report: {version: "1.0", mounts: [/, /scratch]}

files:
  ../../files/nccl.conf: /etc/nccl.conf

# For login shells, `ssh host command` and mpirun's ranks alike.
env:
  HF_HOME: /scratch/huggingface
  PATH: /opt/team/bin:$PATH

scripts:
  - ../../scripts/system.sh
  - {file: ../../scripts/login-user.sh, user: login}

galaxy: ../../requirements.yml
roles:
  - ../../roles/scratch
  - platform.banner # from requirements.yml
vars:
  scratch_days: 14
  banner_text: Ask in the platform channel before you change this node.

tags: {team: research}
