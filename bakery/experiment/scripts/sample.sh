#!/bin/bash
# Makes the folder for a step's logs, prints `ready`, and then writes the node's CPU use and network rates to
# samples.csv there, twice a second, until it is stopped.
#   logs    that folder
#   device  the network device to watch
: "${logs:?}" "${device?}"
set -e

ls "/sys/class/net/$device" >/dev/null
mkdir -p "$logs"
# Anyone may write there, since a container's user need not be the node's.
chmod 1777 "$logs"

# Prints the time, the bytes received, the bytes sent, and then the CPU's ticks, of which the 4th and 5th are idle.
reading() {
    local ticks
    read -r _ ticks </proc/stat
    echo "$(date +%s.%N) $(cat "/sys/class/net/$device/statistics/"{rx,tx}_bytes | xargs) $ticks"
}

# Prints a row from two readings.
row() {
    awk -v before="$1" -v after="$2" 'BEGIN {
        split(before, old)
        split(after, new)
        seconds = new[1] - old[1]
        for (i = 4; i <= 11; i++) total += new[i] - old[i]
        idle = new[7] - old[7] + new[8] - old[8]
        busy = total ? 100 - 100 * idle / total : 0
        received = (new[2] - old[2]) * 8e-6 / seconds
        sent = (new[3] - old[3]) * 8e-6 / seconds
        printf "%.2f,%.1f,%.3f,%.3f\n", new[1], busy, received, sent
    }'
}

echo time,cpu_percent,received_mbit,sent_mbit >"$logs/samples.csv"
last=$(reading)
echo ready
while sleep 0.5; do
    now=$(reading)
    row "$last" "$now" >>"$logs/samples.csv"
    last=$now
done
