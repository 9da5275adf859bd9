#!/bin/bash
# Runs the user's set-up script: by its own #! line if it has one, and else in bash, stopping at an error.
#   folder  the cluster's folder, from the home folder
#   text    the script
: "${folder:?}" "${text:?}"
set -e

file=$HOME/$folder/setup
printf %s "$text" >"$file"
chmod +x "$file"
if [[ $text == '#!'* ]]; then
    "$file"
else
    bash -e "$file"
fi
