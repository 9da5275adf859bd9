#!/bin/bash
# Checks out one commit, and prints its id. Tracked files that were changed here stop it: they may be someone's work.
#   folder      the code's folder
#   repository  its address
#   ref         a branch, a tag or a full commit id
: "${folder:?}" "${repository:?}" "${ref:?}"
set -e

mkdir -p "$folder"
cd "$folder"
[ -d .git ] || git init -q
GIT_TERMINAL_PROMPT=0 git fetch -q --depth 1 "$repository" "$ref"
git -c advice.detachedHead=false checkout -q FETCH_HEAD
git rev-parse HEAD
