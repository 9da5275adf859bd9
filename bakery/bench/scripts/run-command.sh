#!/bin/bash
# Runs a user's command, and exits as it did.
#   line      the command
#   hostfile  the MPI host file's path, from the home folder
: "${line:?}" "${hostfile:?}"
export HOSTFILE=$HOME/$hostfile

(eval "$line")
status=$?

# What it left in the background would hold the connection open until the timeout. A `tee` gets time to finish.
{
    sleep 2
    kill -TERM 0
} >/dev/null 2>&1 &
exit "$status"
