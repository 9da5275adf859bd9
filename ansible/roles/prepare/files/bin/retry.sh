#!/bin/sh
# retry COMMAND...: for what depends on a network.
for pause in 1 4; do
    "$@" && exit
    echo "Trying again in $pause s: $1" >&2
    sleep $pause
done
exec "$@"
