#!/bin/bash
# Prints the ids of the jobs of start-job.sh that still run. It takes no inputs.

for folder in "$HOME"/.bakery-jobs/*; do
    if [ -L "$folder" ] || [ ! -e "$folder/pid" ] || [ -e "$folder/exit" ]; then
        continue
    fi
    # A job that a reboot ended has no `exit` either, and its pid may be another process's by now.
    if grep -qsF "$folder" "/proc/$(cat "$folder/pid")/cmdline"; then
        basename "$folder"
    fi
done
