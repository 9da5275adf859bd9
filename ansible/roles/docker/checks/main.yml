---
checks:
  - name: Docker is enabled for the login user, with memlock lifted
    run: |
      docker --version
      id -nG | grep -w docker >/dev/null || fail "$USER is not in the group docker"
      systemctl is-enabled docker.service || fail "docker.service is not enabled"
      systemctl cat docker.service | grep -x LimitMEMLOCK=infinity || fail "docker.service limits memlock"

  - name: the daemon answers
    needs: [kernel]
    run: sudo systemctl start docker.service && docker info --format '{{.ServerVersion}}'

  - name: NVIDIA's runtime is the recipe's version, and Docker knows it
    when: docker_gpu
    run: |
      nvidia-ctk --version | grep -wF "$docker_toolkit_version" || fail "nvidia-ctk is not $docker_toolkit_version"
      grep -q nvidia-container-runtime /etc/docker/daemon.json || fail "Docker is not configured for it"
      is_held nvidia-container-toolkit

  - name: the runtime sees a GPU
    when: docker_gpu
    needs: [gpu]
    # As root, which is how Docker calls it.
    run: sudo nvidia-container-cli info
