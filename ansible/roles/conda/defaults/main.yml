---
# Amazon Linux 2 has a `python` of its own, on which yum and its other tools depend.
conda_system_has_python2: "{{ bakery_packager == 'yum' }}"
conda_variables: {}
