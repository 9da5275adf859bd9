#!/bin/bash
# Runs a script, and ends its whole process group when standard input ends, as it does if bakery hangs up or dies.
# Input: the script and a NUL on standard input, so that no key or token is in a process listing.
IFS= read -r -d '' script
setsid bash <(printf %s "$script") </dev/null &
job=$!

# A background command gets no standard input of its own.
exec 3<&0
{
    read -r _ <&3
    # The group does not exist until setsid has run.
    until kill -TERM -- -$job; do
        kill -0 $job || exit
        sleep 0.1
    done
    for _ in $(seq 150); do
        kill -0 -- -$job || exit
        sleep 0.1
    done
    kill -KILL -- -$job
} >/dev/null 2>&1 &
watcher=$!

wait $job
status=$?
kill $watcher 2>/dev/null
exit $status
