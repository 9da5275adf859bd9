#!/bin/bash
# Prints the log of a job that start-job.sh started. A job may run on only some nodes, so its absence is no failure.
#   job     its id, or `latest`
#   follow  true to follow the job to its end, and to exit as it did
: "${job?}" "${follow:?}"

if ! cd "$HOME/.bakery-jobs/$job" 2>/dev/null; then
    echo "no such job here" >&2
    exit 0
fi
if [ "$follow" = false ]; then
    exec cat log
fi

if [ -e exit ]; then
    cat log
else
    tail -n +1 -s 0.2 -f --pid="$(cat pid)" log
fi
exit "$(cat exit || echo 1)"
