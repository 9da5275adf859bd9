#!/bin/sh
# conda-ahead NAME PREFIX [ENV...]: start `conda-env NAME PREFIX` in the background, and after it the ENVs in
# PREFIX/envs, side by side. Prints `started` if PREFIX itself is new. The role's own `conda-env` waits for that work,
# and after a failure here tries again and shows why. With ENVs, standard input is as for conda-env.
set -eu
name=$1
prefix=$2
shift 2
bin=$(dirname "$0")
pins=$(dirname "$bin")/packages

# What exists may be in use. What is built from source needs system packages, and could differ by what it finds.
may_go_ahead() {
    [ ! -e "$2" ] && [ ! -e "$pins/$1.compiled" ] && [ ! -e "$pins/$1.checkouts" ]
}

make_envs() {
    if $is_new; then
        nice "$bin/conda-env" "$name" "$prefix"
    fi
    for env in "$@"; do
        if may_go_ahead "envs/$env" "$prefix/envs/$env"; then
            printf %s "$secrets" | nice "$bin/conda-env" "envs/$env" "$prefix/envs/$env" &
        fi
    done
    wait
}

"$bin/can-unpack-conda" || exit 0
if [ $# -gt 0 ]; then
    secrets=$(cat)
fi
is_new=false
if may_go_ahead "$name" "$prefix"; then
    is_new=true
    echo started
fi
# The clean-up waits for this lock.
exec 7<"$bin/prefetch"
flock --shared 7
trap '' HUP
# With `exec`, since for a function's redirection the shell keeps the caller's pipes open, and the caller would wait.
exec </dev/null >/dev/null 2>&1
make_envs "$@" &
