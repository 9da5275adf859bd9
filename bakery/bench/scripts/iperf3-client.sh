#!/bin/bash
# Sends to an iperf3 server that may not be listening yet, and prints the report as JSON.
#   server, port  where the server listens
#   streams       how many connections to use
#   seconds       how long to measure
: "${server:?}" "${port:?}" "${streams:?}" "${seconds:?}"

for _ in $(seq 100); do
    # The first second is left out: it holds slow start, and what a cap lets through at once.
    report=$(iperf3 -c "$server" -p "$port" -P "$streams" -t "$seconds" -O 1 -J)
    status=$?
    if ! grep -q 'unable to connect' <<<"$report"; then
        break
    fi
    sleep 0.1
done
echo "$report"
exit "$status"
