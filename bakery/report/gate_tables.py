"""The rows that the report shows of each gate's verdicts, and of the health of their nodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bakery.recipe.gate import DEFAULT_NAME, Gate
from bakery.registry.verdicts import NodeHealth, Verdict
from bakery.report.intervals import Interval, Scale
from bakery.report.outcomes import Outcome, name_of
from bakery.report.version import Version


@dataclass(frozen=True)
class Row:
    """One verdict, with the gate as it was then."""

    version: str
    verdict: Verdict
    caveat: str | None
    gate: Gate | None  # None if its options cannot be read
    interval: Interval | None

    @property
    def node_warnings(self) -> dict[str, list[int]]:
        """Each warning of the health checks once, with the ranks that gave it. Most are the same on all nodes."""
        ranks: dict[str, list[int]] = defaultdict(list)
        for node in self.verdict.health:
            for warning in node.warnings:
                ranks[warning].append(node.rank)
        return ranks


@dataclass(frozen=True)
class GateTable:
    """One gate's verdicts, newest version first."""

    name: str
    rows: list[Row]

    @property
    def description(self) -> str:
        """What the gate ran for the newest version, in words."""
        gate = next((row.gate for row in self.rows if row.gate), None)
        if gate is None:
            return ""
        job = f"command {gate.command.shown}" if gate.command else f"suite {gate.suite}"
        return f"{job} on {gate.nodes} x {gate.instance_type}" if gate.instance_type else job


@dataclass(frozen=True)
class Trouble:
    """A run of a gate in which nodes had findings, under the image or under `stable`."""

    version: str
    gate_name: str
    verdict: Verdict
    nodes: list[NodeHealth]


def tables(versions: Sequence[Version]) -> list[GateTable]:
    """A table for each gate that has judged one of the versions, which come newest first."""
    by_name: dict[str, list[tuple[str, Outcome, Verdict]]] = defaultdict(list)
    for version in versions:
        for outcome in version.outcomes.all if version.outcomes else ():
            if outcome.verdict:
                by_name[outcome.gate_name].append((version.name, outcome, outcome.verdict))
    names = sorted(by_name, key=lambda name: (name != DEFAULT_NAME, name))
    return [GateTable(name, _rows(by_name[name])) for name in names]


def _rows(judged: Sequence[tuple[str, Outcome, Verdict]]) -> list[Row]:
    gates = [verdict.given_by() for _, _, verdict in judged]
    comparisons = [verdict.comparison for _, _, verdict in judged if verdict.comparison]
    scale = Scale.covering(comparisons, [gate.max_regression for gate in gates if gate])
    rows = []
    for (version, outcome, verdict), gate in zip(judged, gates, strict=True):
        interval = None
        if verdict.comparison:
            interval = scale.place(verdict.comparison, gate.max_regression if gate else None)
        rows.append(Row(version, verdict, outcome.caveat, gate, interval))
    return rows


def troubles(versions: Sequence[Version]) -> list[Trouble]:
    """Each such run, newest first. A sick node stays of interest after the image has passed on others."""
    found = []
    for version in versions:
        for verdict in reversed(version.verdicts):
            nodes = [node for node in verdict.health if not node.healthy or node.under_stable]
            if nodes:
                found.append(Trouble(version.name, name_of(verdict), verdict, nodes))
    return found
