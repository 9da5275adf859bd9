"""A cluster in the formats of other tools."""

import json
import shlex
from collections.abc import Mapping

from bakery.cluster import selection
from bakery.cluster.model import ClusterState
from bakery.core import files
from bakery.core.errors import BadInput, suggest
from bakery.remote.node import Node

# The file in a cluster's folder that holds its first node's host name.
HEAD_NAME = "head-name"
_DEEPPOOL_PORT = 11140
_TENSORFLOW_PORT = 2223
_ALIASES = {"hostfile": "mpi", "ssh_config": "ssh", "inventory": "ansible", "tf_config": "tf"}


def render(cluster: ClusterState, format_name: str, rank: int = 0) -> str:
    """The cluster in one of the formats. Only TensorFlow's differs by rank."""
    writers = {
        "mpi": lambda: _head_hostfile(cluster),
        "ssh": lambda: _ssh_config(cluster),
        "ansible": lambda: _ansible_inventory(cluster),
        "deeppool": lambda: _deeppool(cluster),
        "tf": lambda: tensorflow(cluster, rank),
    }
    name = format_name.lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if name not in writers:
        raise BadInput(f"There is no format '{format_name}'.", suggest(format_name, writers))
    return writers[name]()


def hostfile(cluster: ClusterState, names: Mapping[Node, str]) -> str:
    """An MPI host file, in which the nodes of `names` go by name and the others by address.

    The node that runs mpirun needs its name: Open MPI 5 does not know itself by its address.
    """
    return "".join(f"{names.get(node, node.private)} slots={node.slots}\n" for node in cluster.nodes)


def _head_hostfile(cluster: ClusterState) -> str:
    """The host file for an mpirun on the first node, whose name only the machine that wired the cluster knows."""
    head_name = cluster.folder / HEAD_NAME
    names = {cluster.nodes[0]: files.read_text(head_name)} if head_name.exists() else {}
    return hostfile(cluster, names).rstrip()


def _ssh_config(cluster: ClusterState) -> str:
    blocks = []
    for node in cluster.nodes:
        host = node.require_host()
        options = {"HostName": host.address, "User": host.user, **host.options()}
        lines = [f"  {name} {value}" for name, value in options.items()]
        blocks.append("\n".join([f"Host {cluster.name}-{node.rank}", *lines]))
    return "\n\n".join(blocks)


def _ansible_inventory(cluster: ClusterState) -> str:
    lines = []
    for group, nodes in cluster.by_group().items():
        lines.append(f"[{group}]")
        for node in nodes:
            host = node.require_host()
            variables = {
                "ansible_host": host.address,
                "ansible_user": host.user,
                "rank": str(node.rank),
                "private_address": node.private,
                "ansible_ssh_common_args": shlex.join(host.flags()),
            }
            assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
            lines.append(f"{cluster.name}-{node.rank} {assignments}")
    return "\n".join(lines)


def _deeppool(cluster: ClusterState) -> str:
    """The cluster file of DeepPool, a runtime for distributed training."""
    servers = []
    for node in cluster.nodes:
        host = node.require_host()
        devices = [{"port": _DEEPPOOL_PORT + device, "device": device} for device in range(node.slots)]
        key_path = str(host.key) if host.key else ""
        servers.append({"addr": node.private, "userId": host.user, "sshKeyPath": key_path, "deviceList": devices})
    return json.dumps({"workDir": f"/home/{servers[0]['userId']}/DeepPoolRuntime/", "serverList": servers}, indent=2)


def tensorflow(cluster: ClusterState, rank: int) -> str:
    """The value of TF_CONFIG for one node."""
    [me] = selection.select(cluster, str(rank))
    groups = cluster.by_group()
    addresses = {group: [f"{node.private}:{_TENSORFLOW_PORT}" for node in nodes] for group, nodes in groups.items()}
    return json.dumps({"cluster": addresses, "task": {"type": me.group, "index": groups[me.group].index(me)}})
