"""How often the gate is wrong, in a seeded simulation of its own decisions. It prints the table of docs/gate.md."""

import random
import statistics
from collections import Counter
from dataclasses import dataclass

from bakery.recipe.gate import Gate
from bakery.registry.results import Result
from bakery.release import pairing
from bakery.release.baselines import Baseline, Baselines
from bakery.release.judge import judge

SEED = 1
GATES = 10_000

_A_RESULT = Result.model_validate(
    {
        **dict.fromkeys(("image", "ami_id", "region", "zone", "transport", "value", "cost")),
        **{name: [] for name in ("values", "points", "repeats", "problems")},
        "id": "simulated",
        "when": "2000-01-01T00:00:00Z",
        "suite": "iperf3",
        "local": True,
        "instance_type": "simulated",
        "nodes": 2,
        "num_gpus": 0,
        "settings": {"size": None, "bandwidth": None},
        "unit": "Gbit/s",
        "log": "",
    }
)


@dataclass(frozen=True)
class Spread:
    """The standard deviation of a figure's logarithm, which for small values is its relative spread."""

    clusters: float = 0.05
    runs: float = 0.02
    boots: float = 0


@dataclass(frozen=True)
class Tally:
    """The share of gates with each verdict, and how many swaps a gate took on average."""

    passed: float
    failed: float
    untested: float
    swaps: float


class _Cluster:
    """Nodes with a speed of their own, which each boot and each run disturb."""

    def __init__(self, gate: Gate, spread: Spread, dice: random.Random, first_image: str) -> None:
        self.gate = gate
        self.spread = spread
        self.dice = dice
        self.speed = dice.lognormvariate(0, spread.clusters)
        self.image = first_image
        self.boot = dice.lognormvariate(0, spread.boots)
        self.swaps = 0

    def measure(self, image: str, image_speed: float) -> Result:
        if image != self.image:
            self.image = image
            self.boot = self.dice.lognormvariate(0, self.spread.boots)
            self.swaps += 1
        expected = image_speed * self.speed * self.boot
        values = [expected * self.dice.lognormvariate(0, self.spread.runs) for _ in range(self.gate.repeats)]
        return _A_RESULT.model_copy(update={"values": values, "value": statistics.median(values)})


def _one_gate(gate: Gate, speed: float, spread: Spread, dice: random.Random) -> tuple[str, int]:
    stored = _Cluster(gate, spread, dice, "stable").measure("stable", 1).value
    assert stored
    baselines = Baselines(Baseline("stable", stored))
    nodes = _Cluster(gate, spread, dice, "candidate")
    first = nodes.measure("candidate", speed)
    if not pairing.is_called_for(gate, first, 0, baselines):
        return judge(gate, first, 0, baselines).status, 0
    turns = pairing.Pairing(
        gate, 0, "stable", lambda: nodes.measure("candidate", speed), lambda: nodes.measure("stable", 1)
    )
    judgement, _ = turns.run(first, baselines)
    return judgement.status, nodes.swaps


def simulate(compare: str, speed: float, spread: Spread, gates: int = GATES) -> Tally:
    """Run a gate with default options on many images whose true figure is `speed` times `stable`'s."""
    gate = Gate.model_validate({"suite": "iperf3", "compare": compare})
    dice = random.Random(SEED)
    outcomes = [_one_gate(gate, speed, spread, dice) for _ in range(gates)]
    counts = Counter(status for status, _ in outcomes)
    swaps = statistics.fmean(swaps for _, swaps in outcomes)
    return Tally(counts["passed"] / gates, counts["failed"] / gates, counts["untested"] / gates, swaps)


def table() -> list[str]:
    """The table's lines."""
    cases = [
        ("2% between runs", Spread(), ("stored", "confirm", "paired")),
        ("Also 2% between boots", Spread(boots=0.02), ("paired",)),
        ("15% between runs", Spread(runs=0.15), ("stored", "paired")),
    ]
    lines = ["| Spread | `compare` | Image | Passed | Failed | Untested | Swaps |", "| --- " * 7 + "|"]
    for title, spread, kinds in cases:
        for compare in kinds:
            for image, speed in (("Equal", 1), ("10% slower", 0.9)):
                tally = simulate(compare, speed, spread)
                shares = f"{tally.passed:.2%} | {tally.failed:.2%} | {tally.untested:.2%}"
                lines.append(f"| {title} | `{compare}` | {image} | {shares} | {tally.swaps:.1f} |")
    return lines


if __name__ == "__main__":
    print("\n".join(table()))
