#!/bin/bash
# Writes the files of a user's command, each of which can then be run.
#   places  their paths, from the home folder
#   texts   what each holds
: "${places:?}" "${texts:?}"
set -e
umask 077

for index in "${!places[@]}"; do
    file=$HOME/${places[index]}
    mkdir -p "$(dirname "$file")"
    # Nodes may share a home folder, and one may already be reading the file.
    draft=$(mktemp "$file.XXXXXX")
    printf %s "${texts[index]}" >"$draft"
    chmod u+x "$draft"
    mv -f "$draft" "$file"
done
