"""Comparing nodes that should be alike by one method, and putting the outcome into words."""

from collections import defaultdict
from dataclasses import dataclass, field

from bakery.bench.health import search
from bakery.bench.health.methods import Method
from bakery.bench.health.search import Pair, Standing
from bakery.cluster.health import asking
from bakery.cluster.health.report import Finding, Remark
from bakery.core import progress
from bakery.remote.fleet import Fleet, question
from bakery.remote.node import Node


class _NodesLost(Exception):
    """Nodes stopped answering during the runs, so that their partners' failures mean nothing."""

    def __init__(self, findings: dict[Node, Finding]) -> None:
        self.findings = findings


@dataclass
class _Runner:
    """Runs pairs on the nodes, and remembers which nodes gave a figure and why others did not."""

    fleet: Fleet
    nodes: dict[int, Node]
    method: Method
    in_turn: bool
    measured: set[int] = field(default_factory=set)
    failures: dict[int, str] = field(default_factory=dict)

    def measure(self, pairs: list[Pair]) -> list[float | None]:
        if self.in_turn:
            return [self._at_once([pair])[0] for pair in pairs]
        return self._at_once(pairs)

    def _at_once(self, pairs: list[Pair]) -> list[float | None]:
        scripts: dict[Node, str] = {}
        for first, second in pairs:
            scripts |= self.method.scripts(self.nodes[first], self.nodes[second])
        questions = {node: question(script) for node, script in scripts.items()}
        outcomes = asking.each(self.fleet, questions, self.method.seconds)
        if losses := {node: asking.loss(outcome) for node, outcome in outcomes.items() if outcome.lost}:
            raise _NodesLost(losses)
        figures = []
        for pair in pairs:
            own = [outcome for node, outcome in outcomes.items() if node.rank in pair]
            figure = self.method.figure("\n".join(outcome.answer for outcome in own))
            if figure is None:
                failed = [outcome for outcome in own if not outcome.ok]
                self.failures |= dict.fromkeys(pair, asking.last_words(failed[-1]) if failed else "no figure")
            else:
                self.measured.update(pair)
            figures.append(figure)
        return figures


def compare(fleet: Fleet, nodes: list[Node], method: Method, in_turn: bool) -> dict[Node, list[Remark]]:
    """What runs between these nodes show of each. `in_turn` is for nodes that share their processors."""
    progress.detail(f"Comparing {len(nodes)} nodes over {method.name}")
    runner = _Runner(fleet, {node.rank: node for node in nodes}, method, in_turn)
    try:
        slow = search.search(list(runner.nodes), runner.measure, method.directed)
    except _NodesLost as lost:
        warning = f"Its speed over {method.name} was not compared, since another node was lost meanwhile."
        return {node: [lost.findings.get(node, warning)] for node in nodes}
    remarks: dict[Node, list[Remark]] = defaultdict(list)
    for standing in slow:
        remarks[runner.nodes[standing.rank]].append(_finding(standing, runner))
        if len(nodes) == 2:
            [other] = [node for node in nodes if node.rank != standing.rank]
            remarks[other].append("The fault may as well be in how it receives. A third node would tell.")
    for node in nodes:
        if node not in remarks and node.rank not in runner.measured:
            why = runner.failures[node.rank]
            remarks[node].append(f"Its speed over {method.name} was not compared, since its runs failed: {why}.")
    return remarks


def _finding(standing: Standing, runner: _Runner) -> Finding:
    method = runner.method
    runs = len(standing.own)
    if not standing.best and standing.rank in runner.failures:
        why = runner.failures[standing.rank]
        sentence = (
            f"All {runs} runs in which it {standing.role} data over {method.name} failed, and others work: {why}."
        )
        return Finding("no-traffic", sentence)
    against = "the other direction's" if len(runner.nodes) == 2 else "its peers'"
    return Finding(
        "slow",
        f"It is slow: it {standing.role} {standing.best:.3g} {method.unit} over {method.name} in the best of {runs} "
        f"runs, and {against} median is {standing.median:.3g} {method.unit}.",
    )
