#!/bin/bash
# Runs ahead of a check's script, in the same shell, and fails the check if a substitution in it fails.
#
# `set -e` sees a substitution's status only in a plain assignment. In an argument, after `local` or in a redirection
# the status is lost. So each substitution watches its own end, and signals the check's shell.
# Amazon Linux 2 has bash 4.2, which lacks `inherit_errexit`.

_bakery_process=$BASHPID
_bakery_depth=$BASH_SUBSHELL
_bakery_command=
_bakery_strict=false
_bakery_options=$-
_bakery_last=

# The DEBUG trap. It notes what a substitution in the coming command needs to know. Its last argument restores `$_`.
_bakery_before_command() {
    if [[ $BASHPID != "$_bakery_process" ]]; then
        _bakery_enter_subshell
    fi
    _bakery_command=$1
    _bakery_strict=false
    # What the check sources from the image, such as conda's `activate`, was not written for these rules.
    if [[ $- == *e* && (${BASH_SOURCE[1]-} != /* || ${BASH_SOURCE[1]} == /var/tmp/bakery-checks.*) ]]; then
        _bakery_strict=true
    fi
    if [[ $1 == 'fail '* ]]; then # its message says more than ours would
        _bakery_strict=false
    fi
    if [[ $_bakery_options == *x* ]]; then
        set -x
    fi
}

_bakery_enter_subshell() {
    local parent=$_bakery_process levels=$((BASH_SUBSHELL - _bakery_depth))
    _bakery_process=$BASHPID
    _bakery_depth=$BASH_SUBSHELL
    if ! $_bakery_strict; then
        return 0
    fi
    _bakery_strict=false # or the subshells of the watch would be watched in turn, without end
    # More than one level down, this is a subshell that a substitution begins with.
    if ((levels <= 1)) && _bakery_is_substitution "$parent"; then
        _bakery_watch
    fi
    set -e
}

# Bash turns `set -e` off in a command substitution, and in no other subshell.
_bakery_is_substitution() {
    [[ $- != *e* ]] || [[ $_bakery_command == *'<('* && -p /dev/stdout && ! /dev/stdout -ef /proc/$1/fd/1 ]]
}

_bakery_watch() {
    _bakery_place=$_bakery_command
    _bakery_errors=
    _bakery_status=0
    # In a condition, such as after `if` or before `||`, bash ignores `set -e`.
    set +e
    (trap - DEBUG ERR && set -e && false; true)
    # shellcheck disable=SC2181 # To test the subshell itself would make it a condition.
    if (($? == 0)); then
        _bakery_errors=$(command -p mktemp)
        exec {_bakery_stderr}>&2 2>"$_bakery_errors"
    fi
    trap '{ _bakery_status=$?; set +x; } 2>/dev/null; _bakery_after_substitution "$_bakery_status"' EXIT
}

_bakery_after_substitution() {
    local assignment='^[[:alnum:]_]+\+?=("[^"]*|[^ ]*)(\$\(|`)' complained=false
    if [[ -z $_bakery_errors ]]; then
        _bakery_judge "$1" "$_bakery_place"
        return 0
    fi

    exec 2>&"$_bakery_stderr"
    if command -p grep -qv '^+' "$_bakery_errors"; then # lines with a plus are those of `set -x`
        complained=true
    fi
    command -p cat "$_bakery_errors" >&2
    command -p rm -f "$_bakery_errors"
    # The condition tests an assignment's status itself. Of an argument it tests only the output, and there a quiet 1 to
    # 4 is how grep, ls and systemctl answer "none".
    if [[ ! $_bakery_place =~ $assignment ]] && { $complained || (($1 > 4)); }; then
        _bakery_judge "$1" "$_bakery_place"
    fi
}

# The ERR trap. It names the command that failed, and covers what is not watched, such as `done < <(command)`.
_bakery_after_error() {
    if $_bakery_strict && [[ $BASHPID != "$$" ]]; then
        _bakery_judge "$1" "$2"
    fi
}

# _bakery_judge STATUS COMMAND. 141 is SIGPIPE, which says only that a reader such as `head` had seen enough.
_bakery_judge() {
    if (($1 != 0 && $1 != 141)); then
        echo "exit status $1 within: $2" >&2
        kill -s USR1 $$
    fi
}

trap 'exit 1' USR1
trap '_bakery_after_error $? "$BASH_COMMAND"' ERR
trap '{ _bakery_last=$_ _bakery_options=$-; set +x; } 2>/dev/null
    _bakery_before_command "$BASH_COMMAND" "$_bakery_last"' DEBUG
set -o errtrace -o functrace
