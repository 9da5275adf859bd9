"""The ways of measuring a pair of nodes."""

import json
import re
import secrets
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bakery.bench import nccl_log, trial
from bakery.bench.suites import nccl
from bakery.cluster import wiring
from bakery.cluster.cluster import Cluster
from bakery.recipe.gate import Benchmark
from bakery.remote.node import Node

_STREAM = Path(__file__).parent.parent / "programs" / "stream.py"
# Below Linux's ephemeral ports and torchrun's. Each run takes one by chance, so that two checks can run at once.
_PORTS = range(20000, 29000)
_NCCL_SIZE = "1G"


@dataclass(frozen=True)
class Method:
    """How to measure from one node to another."""

    name: str
    unit: str
    directed: bool
    seconds: int  # after which a run counts as failed
    scripts: Callable[[Node, Node], dict[Node, str]]
    figure: Callable[[str], float | None]  # from what the scripts printed


def _stream_scripts(sender: Node, receiver: Node) -> dict[Node, str]:
    program = ["python3", "-c", _STREAM.read_text("utf-8")]
    place = [receiver.private, str(secrets.choice(_PORTS))]
    return {receiver: shlex.join([*program, "receive", *place]), sender: shlex.join([*program, "send", *place])}


def _stream_figure(output: str) -> float | None:
    rate = re.search(r"^([\d.e+]+) bit/s$", output, re.MULTILINE)
    return float(rate[1]) / 1e9 if rate else None


def _iperf3_scripts(sender: Node, receiver: Node) -> dict[Node, str]:
    port = secrets.choice(_PORTS)
    send = trial.script("iperf3-client.sh", server=receiver.private, port=port, streams=4, seconds=1)
    return {receiver: f"iperf3 -s -1 -p {port} >/dev/null", sender: send}


def _iperf3_figure(output: str) -> float | None:
    try:
        return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 1e9
    except (ValueError, KeyError):
        return None


# Python comes first: cloud-init needs it, so nearly every node has it, and a run takes a quarter of iperf3's time.
TCP_BY_PROGRAM = {
    "python3": Method("TCP", "Gbit/s", True, 30, _stream_scripts, _stream_figure),
    "iperf3": Method("TCP", "Gbit/s", True, 30, _iperf3_scripts, _iperf3_figure),
}


class _Pair(Cluster):
    """Two nodes of a cluster, with a host file of their own."""

    @property
    def hostfile(self) -> str:
        return f"{wiring.folder_on_nodes(self.found)}/hostfile-of-pair"


def _nccl_scripts(cluster: Cluster, options: Benchmark, first: Node, second: Node) -> dict[Node, str]:
    pair = _Pair(None, replace(cluster.found, nodes=(first, second), size=2), cluster.fleet)
    # The node that runs mpirun goes by its name, as in the cluster's host file.
    hosts = f'"$(hostname) slots={first.slots}" "{second.private} slots={second.slots}"'
    mpirun = nccl.command(trial.Trial(pair, options, lambda line: None))
    return {first: f"printf '%s\\n' {hosts} >{pair.hostfile} && {mpirun}"}


def _nccl_figure(output: str) -> float | None:
    log = nccl_log.parse(output)
    if log.problems():
        return None
    figure: float | None = log.rows[-1]["busbw"]
    return figure


def of_nccl(cluster: Cluster, benchmark: Benchmark | None) -> Method:
    """nccl-tests on all GPUs of two nodes, at one size. A benchmark of that suite gives the options."""
    options = benchmark if benchmark and benchmark.suite == "nccl" else Benchmark(suite="nccl")
    size = options.size or _NCCL_SIZE
    options = options.model_copy(update={"min_size": size, "size": size})
    return Method("NCCL", "GB/s", False, 300, partial(_nccl_scripts, cluster, options), _nccl_figure)
