#!/bin/bash
# Starts a job that outlives the connection. Its folder holds `script`, `log`, `pid` and at last `exit`.
#   job   its id
#   text  its script
: "${job:?}" "${text:?}"
set -e

folder=$HOME/.bakery-jobs/$job
mkdir -p "$folder"
ln -sfn "$job" "$HOME/.bakery-jobs/latest"
(umask 077 && printf '%s\n' "$text" >"$folder/script")
: >"$folder/log"

# shellcheck disable=SC2016  # the inner shell expands it, with the folder as $0
run='bash "$0/script" >>"$0/log" 2>&1; echo $? >"$0/exit"'
setsid bash -c "$run" "$folder" </dev/null >/dev/null 2>&1 &
echo $! >"$folder/pid"
