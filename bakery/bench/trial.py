"""What a benchmark suite is given, and what it gives back."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import resources

from bakery.cluster import jobs
from bakery.cluster.cluster import Cluster
from bakery.core import units
from bakery.core.files import Json
from bakery.recipe.gate import Benchmark
from bakery.remote.fleet import Outcome
from bakery.remote.node import Node

_LONGEST = 1800


@dataclass(frozen=True)
class Measurement:
    """One repeat. A point has `size` and `bandwidth`, in the suite's unit, and may have more."""

    points: list[Json]
    problems: list[str] = field(default_factory=list)
    facts: Json = field(default_factory=dict)


class NodeLost(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    cluster: Cluster
    options: Benchmark
    keep: Callable[[str], None]  # takes each line of raw output

    def sizes(self, factor: int) -> list[int]:
        """Down from the judged size, so that it is always among them."""
        size, least = units.size_bytes(str(self.options.size)), units.size_bytes(str(self.options.min_size))
        return [size // factor**step for step in range(64, -1, -1) if size // factor**step >= least] or [size]

    def run(self, commands: Mapping[Node, str], env: str | None = None) -> list[Outcome]:
        scripts = {node: jobs.script(self.cluster.found, node, command, env) for node, command in commands.items()}
        outcomes = self.cluster.fleet.run(scripts, lambda node, line, _: self.keep(line), _LONGEST, together=True)
        if lost := [outcome for outcome in outcomes if outcome.lost]:
            raise NodeLost(f"{lost[0]}.")
        return outcomes


@dataclass(frozen=True)
class Suite:
    measure: Callable[[Trial], Measurement]
    unit: str = "GB/s"
    sizes: tuple[str, str] | None = None  # the default smallest and largest message
    settings: tuple[str, ...] = ()  # the options, beyond size and cap, that make two results differ
    least_nodes: int = 1
    needs_gpu: bool = False


def failures(outcomes: list[Outcome]) -> list[str]:
    """With the last words of each node that failed by itself."""
    failed = [o for o in outcomes if o.exit_code] or [o for o in outcomes if not o.ok]
    return [f"{o}: {''.join((o.stdout + o.stderr).strip().splitlines()[-1:])}".rstrip(": ") for o in failed]


def place_program(name: str) -> str:
    """Shell that puts a file of `programs/` into ~/.bakery-bench on a node."""
    text = resources.files("bakery.bench").joinpath("programs", name).read_text()
    return f"mkdir -p .bakery-bench && printf %s {shlex.quote(text)} >.bakery-bench/{name}"
