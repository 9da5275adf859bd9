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
notes=$(dirname "$bin")/ahead

# What exists may be in use. What is built from source needs system packages, and could differ by what it finds.
may_go_ahead() {
    [ ! -e "$2" ] && [ ! -e "$pins/$1.compiled" ] && [ ! -e "$pins/$1.checkouts" ]
}

# A daemon that a package starts must not inherit the clean-up's lock. The build folder may be a memory disk, which a
# compile needs meanwhile.
make_env() {
    pip_scratch=$notes nice "$bin/conda-env" "$@" 7<&-
}

make_envs() {
    if $is_new; then
        make_env "$name" "$prefix"
    elif [ ! -e "$prefix/bin/conda" ]; then
        return # the role will empty this folder
    fi
    for env in "$@"; do
        if may_go_ahead "envs/$env" "$prefix/envs/$env"; then
            printf %s "$secrets" | make_env "envs/$env" "$prefix/envs/$env" &
        fi
    done
    wait
}

"$bin/can-unpack-conda" || exit 0
if [ $# -gt 0 ]; then
    secrets=$(cat)
fi
mkdir -p "$notes"
is_new=false
# By the note, a resumed bake tells what the failed one began, and may have left half made, from what the base has.
if may_go_ahead "$name" "$prefix" || [ -e "$notes/$name.begun" ]; then
    touch "$notes/$name.begun"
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
