"""Capping the nodes' bandwidth for a while."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bakery import remote
from bakery.cluster.cluster import Cluster
from bakery.core import progress, shell, units
from bakery.core.errors import BadInput, BakeryError
from bakery.remote.node import Node

_SCRIPTS = Path(__file__).parent / "scripts"
_LEAST_BURST_BITS = 3_000_000
_TIMER_TICKS_A_SECOND = 250


def device_script(node: Node, interface: str | None) -> str:
    """Shell that sets $device: to the named interface, the one with the node's address, or the default route's."""
    return shell.script(_SCRIPTS / "find-device.sh", interface=interface or "", address=node.private)


@contextmanager
def capped(cluster: Cluster, rate: str | None, interface: str | None = None) -> Iterator[None]:
    """Cap what each node sends at `rate` for the block. With no rate, do nothing.

    The nodes remove the cap themselves when we hang up, so it goes even if this program is killed.
    """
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
        if _needs_cap(outcome.node, outcome.stdout, bits):
            scripts[outcome.node] = device_script(outcome.node, interface) + _cap_script(bits)
    with cluster.fleet.holding(scripts, "Capping the bandwidth"):
        yield


def _needs_cap(node: Node, qdiscs: str, bits: int) -> bool:
    """Whether to cap a node, given its `tc qdisc show`. One that is capped lower already is left as it is."""
    # The kernel's own default has the handle 0:.
    root = re.search(r"^qdisc (?P<kind>\w+) (?!0:)\w+: root.*", qdiscs, re.MULTILINE)
    if not root:
        return True
    own_rate = re.search(r" rate (\S+)", root[0])
    if root["kind"] == "tbf" and own_rate and units.rate_bits(own_rate[1]) <= bits:
        progress.warn(f"{node} has a cap of its own, at {own_rate[1]}, which stays.")
        return False
    # Replacing it would hide what the image does, and could not be undone.
    raise BakeryError(f"{node} has traffic control already: {root[0]}", "Remove it, or the cap.")


def _cap_script(bits: int) -> str:
    # The rate is reached only if a timer tick's worth may pass at once.
    burst_bits = max(_LEAST_BURST_BITS, bits // _TIMER_TICKS_A_SECOND)
    return shell.script(_SCRIPTS / "hold-cap.sh", rate_bits=bits, burst_bytes=burst_bits // 8)
