"""A user's command as the script that each node runs."""

import re
import secrets
import shlex
from collections.abc import Mapping, Sequence

from bakery.cluster import SCRIPTS, formats
from bakery.cluster.model import ClusterState
from bakery.core import shell, times
from bakery.core.errors import BadInput
from bakery.remote.node import Node

MASTER_PORT = 29500


def as_shell(command: str | Sequence[str]) -> str:
    """A command as shell text. One word is a shell command already; several are a program and its arguments."""
    words = [command] if isinstance(command, str) else list(command)
    if not any(words):
        raise BadInput("There is no command.", "Put it after --, as in: bakery cluster exec NAME -- hostname.")
    return words[0] if len(words) == 1 else shlex.join(words)


def script(
    cluster: ClusterState, node: Node, command: str, env: str | None = None, variables: Mapping[str, str] | None = None
) -> str:
    """The command with the variables that tell a node its place in the cluster, in the conda env `env`."""
    values = {
        "RANK": node.rank,
        "WORLD_SIZE": cluster.size,
        "MASTER_ADDR": cluster.nodes[0].private,
        "MASTER_PORT": MASTER_PORT,
        "GROUP": node.group,
        "TF_CONFIG": formats.tensorflow(cluster, node.rank),
        **(variables or {}),
    }
    lines = []
    for name, value in values.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise BadInput(f"'{name}' cannot name a variable.", "Use letters, digits and _.")
        lines.append(f"export {name}={shlex.quote(str(value))}")
    if env:
        lines.append(f"source activate {shlex.quote(env)} || exit")
    lines.append(command)
    return "\n".join(lines)


def new_id() -> str:
    """An id for a detached job, which sorts by time."""
    return f"{times.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def detached(job: str, text: str) -> str:
    """The script that starts the script `text` as a job that outlives the connection."""
    return shell.script(SCRIPTS / "start-job.sh", job=job, text=text)


def reader(job: str, follow: bool) -> str:
    """The script that prints a detached job's log. If it follows the job to its end, it exits as the job did."""
    return shell.script(SCRIPTS / "read-job.sh", job=job, follow=follow)


def torchrun(per_node: int) -> str:
    """The start of a torchrun command, for a script that has the variables that `script` sets."""
    places = "--nnodes $WORLD_SIZE --node_rank $RANK --master_addr $MASTER_ADDR --master_port $MASTER_PORT"
    return f"torchrun {places} --nproc_per_node {per_node}"
