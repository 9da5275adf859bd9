"""One look at the health of a cluster's nodes, to which further checks may add."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from bakery.cluster.cluster import Cluster
from bakery.cluster.health import asking, efa, gpus, survey
from bakery.cluster.health.report import Finding, NodeReport, Remark
from bakery.cluster.health.survey import Survey
from bakery.core.errors import BakeryError
from bakery.remote.node import Node

# EFA's error counters are watched for at least this many seconds.
_SHORTEST_WATCH = 2.0
_USABILITY_SECONDS = 3 * survey.COMMAND_SECONDS


@dataclass
class Checkup:
    """The probes' results so far. `begin` runs the probes, and `finish` gives the reports."""

    cluster: Cluster
    reports: dict[int, NodeReport]  # by rank
    surveys: dict[Node, Survey] = field(default_factory=dict)  # of the nodes that answered
    devices: dict[Node, efa.Reading] = field(default_factory=dict)
    _watched_since: float = 0

    @classmethod
    def begin(cls, cluster: Cluster) -> Self:
        """Probe every node."""
        if cluster.found.state == "stopped":
            cause = f"{cluster.name} is stopped, so its nodes cannot be checked."
            raise BakeryError(cause, f"`bakery cluster start {cluster.name}` starts it.")
        # Chosen by rank, since `select` would refuse the whole of a cluster that has lost a node.
        nodes = cluster.select(",".join(str(node.rank) for node in cluster.nodes))
        gone = (Finding("unreachable", "Its instance is gone."),)
        reports = {rank: NodeReport(rank, "", gone) for rank in range(cluster.found.size)}
        checkup = cls(cluster, reports | {node.rank: NodeReport(node.rank, node.id) for node in nodes})
        checkup._survey(nodes)
        checkup._check_efa()
        checkup._check_gpus()
        return checkup

    @property
    def is_local(self) -> bool:
        return self.cluster.found.lease is not None and self.cluster.cloud.is_local

    def add(self, node: Node, remarks: Iterable[Remark]) -> None:
        self.reports[node.rank] = self.reports[node.rank].with_remarks(remarks)

    def finish(self) -> list[NodeReport]:
        """Add the errors that EFA has counted since the beginning, and give a report for each rank."""
        if watched := [node for node, devices in self.devices.items() if devices]:
            time.sleep(max(0, self._watched_since + _SHORTEST_WATCH - time.monotonic()))
            for node, devices in efa.read(self.cluster.fleet, watched).items():
                self.add(node, efa.error_remarks(self.devices[node], devices))
        return [self.reports[rank] for rank in sorted(self.reports)]

    def _survey(self, nodes: list[Node]) -> None:
        outcomes = asking.each(self.cluster.fleet, dict.fromkeys(nodes, survey.script()), survey.LONGEST_SECONDS)
        for node, outcome in outcomes.items():
            if outcome.ok:
                self.surveys[node] = survey.parse(node, outcome.stdout)
            elif outcome.lost:
                self.add(node, [asking.loss(outcome)])
            else:
                self.add(node, [Finding("unreachable", f"It could not be probed: {asking.last_words(outcome)}.")])

    def _check_efa(self) -> None:
        self.devices = efa.read(self.cluster.fleet, self.surveys)
        self._watched_since = time.monotonic()
        for node, found in self.surveys.items():
            peers = [self.devices[peer] for peer in self.peers_of(node)]
            self.add(node, efa.remarks(found, self.devices[node], peers, self.is_local))

    def _check_gpus(self) -> None:
        scripts = {}
        for node, found in self.surveys.items():
            self.add(node, gpus.remarks(found, [self.surveys[peer] for peer in self.peers_of(node)], self.is_local))
            if script := gpus.usability_script(found, self.is_local):
                scripts[node] = script
        for node, outcome in asking.each(self.cluster.fleet, scripts, _USABILITY_SECONDS).items():
            self.add(node, gpus.of_usability(outcome))

    def peers_of(self, node: Node) -> list[Node]:
        """The nodes that answered and should be like this one, which is among them."""
        name = self.surveys[node].type_name
        return [peer for peer, found in self.surveys.items() if found.type_name == name and peer.gpus == node.gpus]
