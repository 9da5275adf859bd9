#!/bin/bash
# Waits a few seconds for more of a script's output, and prints it in base64. Exits with 3 if the script is gone.
#   folder  as for start.sh
#   offset  how many bytes have been read
: "${folder:?}" "${offset:?}"

[ -e "$folder/output" ] || exit 3
for _ in {1..50}; do
    sleep 0.1
    kill -0 -- "-$(<"$folder/group")" 2>/dev/null
    is_gone=$?
    if [ "$(stat -c %s "$folder/output")" -gt "$offset" ]; then
        tail -c "+$((offset + 1))" "$folder/output" | head -c 1048576 | base64
        exit 0
    fi
    [ "$is_gone" = 0 ] || exit 3
done
