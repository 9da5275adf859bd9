---
# The other roles depend on this one. The playbook lists it under `roles`, so that Ansible runs it only once.
dependencies: []
