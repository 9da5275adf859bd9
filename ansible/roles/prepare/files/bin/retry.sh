#!/bin/sh
# retry COMMAND...: run a command that depends on a network, up to three times.
for pause in 1 4; do
    if "$@"; then
        exit
    fi
    echo "Trying again in $pause s: $1" >&2
    sleep $pause
done
exec "$@"
