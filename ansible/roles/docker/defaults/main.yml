---
docker_gpu: true
# The distribution's package of the daemon.
docker_engine_package: "{{ 'docker.io' if bakery_packager == 'apt' else 'docker' }}"
