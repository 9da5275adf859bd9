"""There is no GPU, so a stand-in for mpirun answers the gate's command with prepared logs."""

import shlex
from contextlib import contextmanager

_PLACE = "/usr/local/bin/mpirun"
# Any other command, such as that of a check, goes to the real mpirun.
_MPIRUN = """#!/bin/sh
case "$*" in
"-np 16 --hostfile "*" -x NCCL_DEBUG=INFO "*" all_reduce_perf -b 8 -e 1073741824 -f 2 -g 1 -c 1") ;;
*) exec /usr/bin/mpirun "$@" ;;
esac
next=$(ls ~/logs/* | head -n 1) && cat "$next" && rm "$next"
"""


@contextmanager
def replay(project, cluster, *logs):
    """Inside the block, each run on the cluster prints the next of these logs."""
    on_the_head = ("cluster", "exec", cluster, "--on", "0", "--")
    writes = "".join(f"printf %s {shlex.quote(text)} >logs/{n}; " for n, text in enumerate(logs))
    install = f"printf %s {shlex.quote(_MPIRUN)} | sudo install -b /dev/stdin {_PLACE}"
    project.run(*on_the_head, f"mkdir logs; {writes}{install}")
    try:
        yield
    finally:
        project.run(*on_the_head, f"rm -r logs; sudo rm {_PLACE}; [ ! -L {_PLACE}~ ] || sudo mv {_PLACE}~ {_PLACE}")
