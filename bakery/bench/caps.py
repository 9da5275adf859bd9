"""Capping the nodes' bandwidth for a while."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bakery import remote
from bakery.cluster.cluster import Cluster
from bakery.core import progress, units
from bakery.core.errors import BadInput, BakeryError
from bakery.remote.node import Node

_HANDLE = "ba4e:"


def device_script(node: Node, interface: str | None) -> str:
    """Sets $device: the named interface, or the one with the node's private address, or the default route's."""
    own = f"ip -o -4 address | awk 'index($4, \"{node.private}/\") == 1 {{ print $2; exit }}'"
    default = "ip -4 route show default | awk '{ print $5; exit }'"
    return f'PATH=$PATH:/usr/sbin:/sbin\ndevice={interface or f"$({own})"}\n: "${{device:=$({default})}}"\n'


@contextmanager
def capped(cluster: Cluster, rate: str | None, interface: str | None = None) -> Iterator[None]:
    """The nodes remove the cap themselves when we hang up, so it goes even if this program is killed."""
    if rate is None:
        yield
        return
    try:
        bits = units.rate_bits(rate)
    except ValueError as error:
        raise BadInput(str(error)) from None
    probes = {node: device_script(node, interface) + 'tc qdisc show dev "$device"' for node in cluster.nodes}
    scripts = {}
    for outcome in remote.require(cluster.fleet.run(probes), "Reading the nodes' traffic control"):
        theirs = re.search(r"^qdisc (\w+) (?!0:)\w+: root.*", outcome.stdout, re.MULTILINE)
        slower = theirs and theirs[1] == "tbf" and re.search(r" rate (\S+)", theirs[0])
        if slower and units.rate_bits(slower[1]) <= bits:
            progress.warn(f"{outcome.node} has a cap of its own, at {slower[1]}, which stays.")
        elif theirs:  # replacing it would hide what the image does, and could not be undone
            raise BakeryError(f"{outcome.node} has traffic control already: {theirs[0]}", "Remove it, or the cap.")
        else:
            scripts[outcome.node] = device_script(outcome.node, interface) + _holder(bits)
    with cluster.fleet.holding(scripts, "Capping the bandwidth"):
        yield


def _holder(bits: int) -> str:
    burst = max(3_000_000, bits // 250)  # at least a timer tick's worth, or the rate is not reached
    return f"""trap 'sudo tc qdisc del dev "$device" root handle {_HANDLE}' EXIT
trap exit TERM HUP PIPE
sudo tc qdisc add dev "$device" root handle {_HANDLE} tbf rate {bits}bit latency 400ms burst {burst // 8} ||
    {{ trap - EXIT; exit 1; }}
echo ready
sleep infinity & wait
"""
