#!/bin/bash
# Runs ahead of a check's script, in the same shell, and fails the check if a substitution in it fails.
#
# `set -e` sees a substitution's status only in a plain assignment. In an argument, after `local` or in a redirection
# the status is lost. So each substitution watches its own end, and signals the check's shell.
# Amazon Linux 2 has bash 4.2, which lacks `inherit_errexit`.
#
# Bash tells that a command is in a condition, but not in which. That is looked up in the script's text: all of it,
# the parts that wait for something, and those before `|| true`.
: "${_bakery_script?}" "${_bakery_waiting?}" "${_bakery_allowed?}"

_bakery_process=$BASHPID
_bakery_depth=$BASH_SUBSHELL
_bakery_command=
_bakery_strict=false
_bakery_options=$-
_bakery_last=
_bakery_status=
_bakery_pipe=
_bakery_statuses=
_bakery_watched=    # the process of the innermost substitution
_bakery_asks=false  # whether that is in a test or a condition, where a failure may be an answer
_bakery_places=()   # the commands that hold it and the substitutions around it
_bakery_missing=    # the status of a command in it that could not start, and that nothing handled

# The DEBUG trap. It notes what a substitution in the coming command needs to know. Its last argument restores `$_`.
_bakery_before_command() {
    if [[ $BASHPID != "$_bakery_process" ]]; then
        _bakery_enter_subshell
    elif [[ $BASHPID == "$_bakery_watched" ]] && $_bakery_asks; then
        _bakery_note_missing "$2"
    fi
    _bakery_statuses=$2
    _bakery_command=$1
    _bakery_strict=false
    # What the check sources from the image, such as conda's `activate`, was not written for these rules.
    if [[ ${BASH_SOURCE[1]-} != /* || ${BASH_SOURCE[1]} == /var/tmp/bakery-checks.* ]]; then
        if [[ $- == *e* ]] || { $_bakery_asks && _bakery_has_substitution "$1"; }; then
            _bakery_strict=true
        fi
    fi
    if [[ $1 == 'fail '* ]]; then # its message says more than ours would
        _bakery_strict=false
    fi
    if [[ $BASHPID == "$_bakery_watched" && $1 == 'exec '[^\<\>\&\{0-9]* ]]; then # it would end the watch
        # shellcheck disable=SC2317,SC2329 # The coming command calls it.
        exec() { unset -f exec; (exec "$@"); exit; }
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
        _bakery_asks=false
        return 0
    fi
    _bakery_strict=false # or the subshells of the watch would be watched in turn, without end
    if ! _bakery_is_substitution "$parent"; then
        # The command of `done < <(command)` shows only by its pipe.
        if [[ $_bakery_script == *'<('* ]] && _bakery_has_own_pipe "$parent"; then
            _bakery_watched=$BASHPID
        fi
        return 0
    fi

    _bakery_watched=$BASHPID
    _bakery_places+=("$_bakery_command")
    _bakery_missing=
    _bakery_callers=("${FUNCNAME[@]}")
    _bakery_note_condition
    # More than one level down, this is a subshell that a substitution begins with.
    if ((levels <= 1)); then
        trap '{ _bakery_status=$?; set +x; } 2>/dev/null; _bakery_after_substitution "$_bakery_status"' EXIT
    fi
    case $_bakery_command in '['* | 'test '* | '(('*) _bakery_asks=true ;; esac
    if $_bakery_asks && ((levels <= 1)); then
        _bakery_errors=$(TMPDIR=/tmp command -p mktemp)
        exec {_bakery_stderr}>&2 2>"$_bakery_errors"
    fi
    # In a bare test, `set -e` would cut the output short at the first "none".
    if $_bakery_in_condition || ! $_bakery_asks; then
        set -e
    fi
}

# Bash turns `set -e` off in a command substitution, and in no other subshell, unless it is told to inherit it.
_bakery_is_substitution() {
    if [[ $- != *e* ]]; then
        return 0
    elif [[ $BASHOPTS == *inherit_errexit* || -o posix ]]; then
        _bakery_has_substitution "$_bakery_command" && _bakery_has_own_pipe "$1"
    else
        [[ $_bakery_command == *'<('* ]] && _bakery_has_own_pipe "$1"
    fi
}

_bakery_has_substitution() {
    [[ $1 == *[\$\<]\(* || $1 == *\`* ]]
}

_bakery_has_own_pipe() {
    [[ -p /dev/stdout && ! /dev/stdout -ef /proc/$1/fd/1 ]]
}

# In a condition, such as after `if` or before `||`, bash ignores `set -e`.
_bakery_note_condition() {
    local options=$-
    _bakery_in_condition=false
    set +e
    (trap - DEBUG ERR && set -e && false; true)
    # shellcheck disable=SC2181 # To test the subshell itself would make it a condition.
    if (($? == 0)); then
        _bakery_in_condition=true
        _bakery_asks=true
    fi
    if [[ $options == *e* ]]; then
        set -e
    fi
}

# _bakery_note_missing STATUSES, of the pipeline that has just ended. They stay the same until the next one ends.
_bakery_note_missing() {
    local status
    if [[ $1 != "$_bakery_statuses" ]]; then
        for status in 126 127; do
            if [[ $1 == *$status* ]] && ! _bakery_is_followed_by "$_bakery_command" '[|&]|then|do|[}({]|.{0,20}\$\?'; then
                _bakery_missing=$status
            fi
        done
    fi
}

_bakery_after_substitution() {
    local status=$1 place=${_bakery_places[${#_bakery_places[@]} - 1]} complained=false
    # These answer "none" by a quiet status of 1 to 4. So does a command whose errors the author has silenced.
    local answers='[ /(`]([efpz]?grep|pidof|systemctl|command|which|type|diff|cmp|getent|rpm) |2> */dev/null'
    trap - DEBUG ERR
    if ! $_bakery_asks; then
        _bakery_judge "$status" "$place"
        return 0
    fi

    exec 2>&"$_bakery_stderr"
    if command -p grep -qv '^+' "$_bakery_errors"; then # lines with a plus are those of `set -x`
        complained=true
    fi
    command -p cat "$_bakery_errors" >&2
    command -p rm -f "$_bakery_errors"

    if ((status == 0)) && [[ -z $_bakery_missing ]]; then
        return 0
    elif $_bakery_in_condition && _bakery_is_handled "$status"; then
        return 0
    elif [[ -n $_bakery_missing ]] || ((status == 126 || status == 127)); then
        _bakery_judge "${_bakery_missing:-$status}" "$place"
    elif $_bakery_in_condition && _bakery_is_within "$_bakery_waiting"; then
        return 0
    elif $complained || ((status > 4)) || [[ ! $place =~ $answers ]]; then
        _bakery_judge "$status" "$place"
    fi
}

# Whether the script allows the substitution to fail, or tests the status of the assignment that holds it.
_bakery_is_handled() {
    local place=${_bakery_places[${#_bakery_places[@]} - 1]}
    local assignment='^[[:alnum:]_]+\+?=("[^"]*|[^ ]*)(\$\(|`)' command_follows='^[^ ]* [^ =]+( |$)'
    if _bakery_is_within "$_bakery_allowed"; then
        return 0
    fi
    if [[ ${place#*=} == \"* ]]; then
        command_follows='^[^"]*" [^ =]+( |$)'
    fi
    (($1 != 0)) && [[ $place =~ $assignment && ! ${place##*[)\`]} =~ $command_follows ]] &&
        _bakery_is_followed_by "$place" '[|&})]|then|do|fi|el|esac|return|.{0,20}\$\?'
}

# _bakery_is_followed_by COMMAND PATTERN. Also true if the script does not show the command, so that bash's rules hold.
# Bash prints a command in a layout of its own, with `1>&2` for `>&2`, so all that may differ is left out.
_bakery_layout='[[:space:];\\1]'
_bakery_is_followed_by() {
    local command=${1//$_bakery_layout/} script=${_bakery_script//$_bakery_layout/} rest
    if [[ -z $command || $script != *"$command"* ]]; then
        return 0
    fi
    # In a subshell, since a match would replace the script's BASH_REMATCH.
    rest="($2)"
    (trap - DEBUG ERR && [[ $script =~ "$command"$rest ]])
}

# _bakery_is_within TEXT: whether that part of the script holds the substitution, or calls a function that does.
_bakery_is_within() {
    local each
    for each in "${_bakery_places[@]}"; do
        each=${each//$_bakery_layout/}
        if [[ ${1//$_bakery_layout/} == *"${each#'[[-n'}"* ]]; then
            return 0
        fi
    done
    for each in "${_bakery_callers[@]}"; do
        if [[ " $1 " == *[[:space:]\(]"$each"[[:space:]\;\|\)]* ]]; then
            return 0
        fi
    done
    return 1
}

# The ERR trap. It names the command that failed, and covers the substitutions whose end is not watched.
_bakery_after_error() {
    if [[ $BASHPID != "$_bakery_watched" ]]; then
        return 0
    fi
    if $_bakery_asks; then
        if (($1 == 126 || $1 == 127)); then
            _bakery_judge "$1" "$2"
        fi
    elif $_bakery_strict; then
        _bakery_judge "$1" "$2"
    fi
}

# _bakery_judge STATUS COMMAND. 141 is SIGPIPE, which says only that a reader such as `head` had seen enough.
_bakery_judge() {
    if (($1 != 0 && $1 != 141)); then
        echo "exit status $1 within: $2" >&2
        kill -s USR1 $$ 2>/dev/null || true # an earlier failure may have ended the check
    fi
}

trap 'exit 1' USR1
trap '_bakery_after_error $? "$BASH_COMMAND"' ERR
trap '{ _bakery_last=$_ _bakery_options=$- _bakery_pipe=${PIPESTATUS[*]-}; set +x; } 2>/dev/null;'\
' _bakery_before_command "$BASH_COMMAND" "$_bakery_pipe" "$_bakery_last"' DEBUG
set -o errtrace -o functrace
