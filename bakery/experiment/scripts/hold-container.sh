#!/bin/bash
# Starts a run's container, prints `ready`, and removes the container when this script is stopped.
#   name        the container's
#   docker_run  the command that starts it, as the run's archive shows it
#   prepare     a script for `sh` to run in it
: "${name:?}" "${docker_run:?}" "${prepare:?}"
set -e

trap 'docker rm --force "$name" >/dev/null 2>&1' EXIT
# The container must go even if nobody reads our output any more.
trap exit TERM HUP PIPE

eval "$docker_run"
printf %s "$prepare" | docker exec --interactive "$name" sh -s
echo ready
sleep infinity &
wait
