# Bash reads this ahead of a recipe's script, as BASH_ENV. It stops the script at an error, and notes where that was.
# A note in the file `failures` beside this one has these fields, each ended by NUL:
#   main or subshell; fatal or passed; the exit code; the command; a FILE:LINE for each caller, one a line
# shellcheck shell=bash
unset BASH_ENV
__bakery_failures=${BASH_SOURCE[0]%/*}/failures

# `conda activate` is a function, which the login shell does not pass on.
if [ -r /etc/profile.d/conda.sh ]; then
    # shellcheck disable=SC1091
    . /etc/profile.d/conda.sh
fi

# Bash stands in for sh. Where that is dash, a script for it counts on `echo "a\nb"` printing two lines.
if [ ! /bin/sh -ef "$BASH" ] && head -n 1 "$0" | grep -qE '^#!.*[/ ](da)?sh( |$)'; then
    shopt -s xpg_echo
fi

# __bakery_note CODE COMMAND OPTIONS FRAME: returns CODE. The places start with the caller of that frame.
__bakery_note() {
    local shell=subshell outcome=passed places="" frame
    [ "$BASHPID" != $$ ] || shell=main
    [[ $3 != *e* ]] || outcome=fatal
    for ((frame = $4; frame + 1 < ${#BASH_SOURCE[@]}; frame++)); do
        places+="${BASH_SOURCE[frame + 1]}:${BASH_LINENO[frame]}"$'\n'
    done
    builtin printf '%s\0' "$shell" "$outcome" "$1" "$2" "$places" >>"$__bakery_failures" || :
    return "$1"
}

# Standard error is closed to keep these lines out of `set -x`.
# shellcheck disable=SC2016
__bakery_on_error='{ __bakery_note "$?" "$BASH_COMMAND" "$-" 0 && :; } 2>/dev/null'

exit() {
    {
        local __bakery_code=${1-$?}
        [ "$__bakery_code" = 0 ] || __bakery_note "$__bakery_code" "exit $__bakery_code" e 1 && :
    } 2>/dev/null
    # As it was called: in a trap, a bare `exit` gives the code from before the trap.
    builtin exit "$@"
}

# A script's own trap for errors would replace ours, so ours is put before it. Only for a script that has one, since a
# trap for RETURN cannot be set through a function.
if grep -qE '\btrap\b.*\bERR\b' "$0" && ! grep -qw RETURN "$0"; then
    trap() {
        # shellcheck disable=SC2064
        builtin trap "$@" || return
        [ "${1-}" != -- ] || shift
        if [[ ${*:2} == *ERR* && $1 != -?* ]]; then
            # shellcheck disable=SC2064
            builtin trap "$__bakery_on_error; ${1#-}" ERR
        fi
    }
fi

# shellcheck disable=SC2064
builtin trap "$__bakery_on_error" ERR
set -eE
