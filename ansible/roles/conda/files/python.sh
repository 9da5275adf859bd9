#!/bin/sh
# python [SCRIPT] [ARGUMENT]...: conda's Python, except for the system's own scripts. Those that ask the PATH for
# `python` mean Python 2.
case ${1-} in
/bin/* | /sbin/* | /usr/* | /etc/* | /opt/aws/*)
    if head -n 1 "$1" 2>/dev/null | grep -qE '^#! ?(/usr)?/bin/env +python *$' && rpm --quiet -qf "$1" >/dev/null 2>&1; then
        exec /usr/bin/python "$@"
    fi
    ;;
esac
exec /opt/conda/bin/python "$@"
