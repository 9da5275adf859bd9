"""A user's command as the script that each node runs."""

import re
import secrets
import shlex
from collections.abc import Mapping, Sequence

from bakery.cluster import formats
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BadInput
from bakery.remote.node import Node

MASTER_PORT = 29500
_JOBS = "$HOME/.bakery-jobs"


def as_shell(command: str | Sequence[str]) -> str:
    """One word is a shell command; several are a program and its arguments."""
    words = [command] if isinstance(command, str) else list(command)
    if not any(words):
        raise BadInput("There is no command.", "Put it after --, as in: bakery cluster exec NAME -- hostname.")
    return words[0] if len(words) == 1 else shlex.join(words)


def script(
    cluster: ClusterState, node: Node, command: str, env: str | None = None, variables: Mapping[str, str] | None = None
) -> str:
    values = {
        "RANK": node.rank,
        "WORLD_SIZE": cluster.size,
        "MASTER_ADDR": cluster.nodes[0].private,
        "MASTER_PORT": MASTER_PORT,
        "GROUP": node.group,
        "TF_CONFIG": formats.tensorflow(cluster, node.rank),
        **(variables or {}),
    }
    if wrong := [name for name in values if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]:
        raise BadInput(f"'{wrong[0]}' cannot name a variable.", "Use letters, digits and _.")
    lines = [f"export {name}={shlex.quote(str(value))}" for name, value in values.items()]
    return "\n".join([*lines, *([f"source activate {shlex.quote(env)} || exit"] if env else []), command])


def new_id() -> str:
    return f"{times.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def detached(job: str, text: str) -> str:
    return f"""set -e
mkdir -p "{_JOBS}/{job}"
ln -sfn {job} "{_JOBS}/latest"
(umask 077 && printf '%s\\n' {shlex.quote(text)} >"{_JOBS}/{job}/script")
: >"{_JOBS}/{job}/log"
setsid bash -c 'bash "$0/script" >>"$0/log" 2>&1; echo $? >"$0/exit"' "{_JOBS}/{job}" </dev/null >/dev/null 2>&1 &
echo $! >"{_JOBS}/{job}/pid"
"""


def reader(job: str, follow: bool) -> str:
    """Prints the log. When it follows the job to its end, it exits as the job did."""
    start = f'cd "{_JOBS}"/{shlex.quote(job)} 2>/dev/null || {{ echo "no such job here" >&2; exit 0; }}\n'
    if not follow:
        return start + "cat log"
    return f"""{start}if [ -e exit ]; then cat log; else tail -n +1 -s 0.2 -f --pid="$(cat pid)" log; fi
exit "$(cat exit || echo 1)"
"""


def torchrun(per_node: int) -> str:
    """For a script that has the variables of `script`."""
    places = "--nnodes $WORLD_SIZE --node_rank $RANK --master_addr $MASTER_ADDR --master_port $MASTER_PORT"
    return f"torchrun {places} --nproc_per_node {per_node}"
