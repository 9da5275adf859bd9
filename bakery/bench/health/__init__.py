"""The health of a cluster's nodes: the probes, and then runs between pairs that find a slow node."""

from bakery.bench.health import comparison, methods
from bakery.bench.health.methods import Method
from bakery.cluster.cluster import Cluster
from bakery.cluster.health import gpus
from bakery.cluster.health.checkup import Checkup
from bakery.cluster.health.report import NodeReport
from bakery.core import progress
from bakery.recipe.gate import Benchmark
from bakery.remote.node import Node

# These measure both directions as one, so between two nodes they cannot say which is slow.
_UNDIRECTED_SUITES = ("nccl", "fabric", "mpi", "torch")


def examine(cluster: Cluster, benchmark: Benchmark | None = None) -> list[NodeReport]:
    """A report for each rank. `benchmark` is the one that is to follow, and decides which runs are worth making.

    Its cap is not applied, since a cap could only hide a slow node.
    """
    with progress.step("Check the nodes' health"):
        checkup = Checkup.begin(cluster)
        for peers in dict.fromkeys(tuple(checkup.peers_of(node)) for node in checkup.surveys):
            _compare_speeds(checkup, list(peers), benchmark)
        return checkup.finish()


def _compare_speeds(checkup: Checkup, nodes: list[Node], benchmark: Benchmark | None) -> None:
    suite = benchmark.suite if benchmark else None
    if len(nodes) == 1:
        _warn(checkup, nodes, "Its speed was not compared, since there is no other node of its type to run with.")
        return
    if len(nodes) == 2 and suite in _UNDIRECTED_SUITES:
        _warn(checkup, nodes, f"Its speed was not compared, since {suite} cannot tell which of two nodes is slow.")
        return
    _compare_over_tcp(checkup, nodes)
    if suite != "iperf3":
        _compare_over_nccl(checkup, nodes, benchmark)


def _compare_over_tcp(checkup: Checkup, nodes: list[Node]) -> None:
    for program, method in methods.TCP_BY_PROGRAM.items():
        if all(checkup.surveys[node].has(program) for node in nodes):
            _compare(checkup, nodes, method)
            return
    _warn(checkup, nodes, "Its speed over TCP was not compared, since that needs python3 or iperf3 on every node.")


def _compare_over_nccl(checkup: Checkup, nodes: list[Node], benchmark: Benchmark | None) -> None:
    fit = []
    for node in nodes:
        if not gpus.count(checkup.surveys[node]):
            if checkup.devices[node]:
                _warn(checkup, [node], "Its speed over EFA was not compared, since that needs GPUs.")
        elif obstacle := _obstacle_to_nccl(checkup, node):
            _warn(checkup, [node], f"Its speed over NCCL was not compared, since {obstacle}.")
        else:
            fit.append(node)
    if len(fit) < 3:
        _warn(checkup, fit, "Its speed over NCCL was not compared, since it takes three nodes to tell which is slow.")
        return
    _compare(checkup, fit, methods.of_nccl(checkup.cluster, benchmark))


def _obstacle_to_nccl(checkup: Checkup, node: Node) -> str | None:
    found = checkup.surveys[node]
    if not found.has("mpirun") or not found.has("all_reduce_perf"):
        return "that needs mpirun and nccl-tests"
    if not checkup.reports[node.rank].healthy:
        return "it has a fault already"
    if any(gpu.is_busy for gpu in gpus.described(found)):
        return "a job is using its GPUs"
    return None


def _compare(checkup: Checkup, nodes: list[Node], method: Method) -> None:
    for node, remarks in comparison.compare(checkup.cluster.fleet, nodes, method, in_turn=checkup.is_local).items():
        checkup.add(node, remarks)


def _warn(checkup: Checkup, nodes: list[Node], sentence: str) -> None:
    for node in nodes:
        checkup.add(node, [sentence])
