description: A role, files and variables of our own
extends: common/gate
os: debian13
targets: [p4d.24xlarge]
builder: {disk_gib: 20}
files:
  ./files/mpirun: /usr/local/bin/
  ./files/all_reduce.log: /opt/
roles: [./roles/greeter]
vars: {greeting: hello 4, hub_token: not-a-real-token}
tags: {team: infra}
