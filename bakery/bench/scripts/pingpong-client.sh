#!/bin/bash
# Runs fi_pingpong against a server that may not be listening yet.
#   server, port  where the server listens
#   options       an array of the options that the server has too
: "${server:?}" "${port:?}" "${options:?}"

for _ in $(seq 100); do
    if fi_pingpong "${options[@]}" -P "$port" "$server"; then
        exit 0
    fi
    sleep 0.1
done
exit 1
