"""A cluster in the formats of other tools."""

import json
import shlex
from collections.abc import Mapping

from bakery.cluster.model import ClusterState
from bakery.core.errors import BadInput, suggest
from bakery.remote.node import Node

HEAD_NAME = "head-name"
_DEEPPOOL_PORT = 11140
_TENSORFLOW_PORT = 2223


def hostfile(cluster: ClusterState, names: Mapping[Node, str]) -> str:
    """The node that runs mpirun goes by name: Open MPI 5 does not know itself by its address."""
    return "".join(f"{names.get(node, node.private)} slots={node.slots}\n" for node in cluster.nodes)


def _mpi(cluster: ClusterState, rank: int) -> str:
    head = cluster.folder / HEAD_NAME
    return hostfile(cluster, {cluster.nodes[0]: head.read_text()} if head.exists() else {}).rstrip()


def _ssh(cluster: ClusterState, rank: int) -> str:
    blocks = []
    for node in cluster.nodes:
        host = node.require_host()
        options = {"HostName": host.address, "User": host.user, **host.options()}
        blocks.append("\n".join([f"Host {cluster.name}-{node.rank}", *(f"  {k} {v}" for k, v in options.items())]))
    return "\n\n".join(blocks)


def _ansible(cluster: ClusterState, rank: int) -> str:
    lines = []
    for group in dict.fromkeys(node.group for node in cluster.nodes):
        lines.append(f"[{group}]")
        for node in (node for node in cluster.nodes if node.group == group):
            host = node.require_host()
            values = {"ansible_host": host.address, "ansible_user": host.user, "rank": str(node.rank)}
            values |= {"private_address": node.private, "ansible_ssh_common_args": shlex.join(host.flags())}
            lines.append(
                " ".join([f"{cluster.name}-{node.rank}", *(f"{k}={shlex.quote(v)}" for k, v in values.items())])
            )
    return "\n".join(lines)


def _deeppool(cluster: ClusterState, rank: int) -> str:
    servers = [
        {
            "addr": node.private,
            "userId": node.require_host().user,
            "sshKeyPath": str(node.require_host().key or ""),
            "deviceList": [{"port": _DEEPPOOL_PORT + device, "device": device} for device in range(node.slots)],
        }
        for node in cluster.nodes
    ]
    return json.dumps({"workDir": f"/home/{servers[0]['userId']}/DeepPoolRuntime/", "serverList": servers}, indent=2)


def tensorflow(cluster: ClusterState, rank: int) -> str:
    groups: dict[str, list[str]] = {}
    for node in cluster.nodes:
        groups.setdefault(node.group, []).append(f"{node.private}:{_TENSORFLOW_PORT}")
    [me] = select(cluster, str(rank))
    task = {"type": me.group, "index": groups[me.group].index(f"{me.private}:{_TENSORFLOW_PORT}")}
    return json.dumps({"cluster": groups, "task": task})


FORMATS = {"mpi": _mpi, "ssh": _ssh, "ansible": _ansible, "deeppool": _deeppool, "tf": tensorflow}
_ALSO = {"hostfile": "mpi", "ssh_config": "ssh", "inventory": "ansible", "tf_config": "tf"}


def render(cluster: ClusterState, format: str, rank: int = 0) -> str:
    name = format.lower().replace("-", "_")
    if not (writer := FORMATS.get(_ALSO.get(name, name))):
        raise BadInput(f"There is no format '{format}'.", suggest(format, FORMATS))
    return writer(cluster, rank)


def select(cluster: ClusterState, which: str | None) -> list[Node]:
    """Nodes by ranks, ranges and group names, such as `0,2-3,ps`. None means all."""
    chosen: set[Node] = set()
    for word in [] if which is None else which.split(","):
        first, _, last = word.strip().partition("-")
        ranks = range(int(first), int(last or first) + 1) if (first + last).isdecimal() and first else range(0)
        if not (found := {node for node in cluster.nodes if node.rank in ranks or node.group == word.strip()}):
            groups = ", ".join(dict.fromkeys(node.group for node in cluster.nodes))
            raise BadInput(
                f"{cluster.name} has no node '{word}'.", f"It has ranks up to {cluster.size - 1}, in {groups}."
            )
        chosen |= found
    return [node for node in cluster.nodes if which is None or node in chosen]
