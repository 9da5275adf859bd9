"""What a benchmark suite is given, and what it gives back."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakery.cluster import jobs
from bakery.cluster.cluster import Cluster
from bakery.core import process, shell, units
from bakery.core.files import MIB, Json
from bakery.recipe.gate import Benchmark
from bakery.remote.fleet import END_OF_GREETING, Outcome
from bakery.remote.node import Node

_HERE = Path(__file__).parent
_LONGEST_SECONDS = 1800
# Suites read all of their output, and NCCL's has lines for every rank.
_LARGEST_OUTPUT = 256 * MIB


@dataclass(frozen=True)
class Measurement:
    """What one repeat measured. A point has `size` and `bandwidth`, in the suite's unit, and may have more."""

    points: list[Json]
    problems: list[str] = field(default_factory=list)
    facts: Json = field(default_factory=dict)


class NodeLost(Exception):
    """The connection to a node broke during a trial."""


@dataclass(frozen=True)
class Trial:
    """The nodes and options that a suite is to measure with."""

    cluster: Cluster
    options: Benchmark
    keep: Callable[[str], None]  # takes each line of raw output

    def sizes(self, factor: int) -> list[int]:
        """The message sizes, smallest first. They step down by `factor` from the judged size, so it is among them."""
        smallest = units.size_bytes(str(self.options.min_size))
        sizes = [units.size_bytes(str(self.options.size))]
        while sizes[0] // factor >= smallest:
            sizes.insert(0, sizes[0] // factor)
        return sizes

    def run(self, commands: Mapping[Node, str], env: str | None = None) -> list[Outcome]:
        """Run a command on each of these nodes at once, in the conda env `env`. One's failure stops the rest."""
        scripts = {node: jobs.script(self.cluster.found, node, command, env) for node, command in commands.items()}
        fleet = self.cluster.fleet
        outcomes = fleet.run(scripts, self._keep_line, _LONGEST_SECONDS, together=True, kept_bytes=_LARGEST_OUTPUT)
        if lost := [outcome for outcome in outcomes if outcome.lost]:
            raise NodeLost(f"{lost[0]}.")
        return [_failed_if_cut(outcome) for outcome in outcomes]

    def _keep_line(self, node: Node, line: str, is_stderr: bool) -> None:
        if line != END_OF_GREETING:  # the log is the suite's own output, which people parse
            self.keep(line)


def _failed_if_cut(outcome: Outcome) -> Outcome:
    """What is left out may be the one line that shows a fallback to TCP."""
    if outcome.ok and outcome.cut:
        return replace(outcome, exit_code=None, problem="printed too much to be judged")
    return outcome


@dataclass(frozen=True)
class Suite:
    """A kind of benchmark: how to measure once, and what that needs."""

    measure: Callable[[Trial], Measurement]
    unit: str = "GB/s"
    sizes: tuple[str, str] | None = None  # the default smallest and largest message
    settings: tuple[str, ...] = ()  # the options, beyond size and cap, that make two results differ
    least_nodes: int = 1
    needs_gpu: bool = False
    proves_efa: bool = False  # its log names each node's EFA devices, so a gate demands them all
    figure_is_optional: bool = False  # a clean run may have no value, and then passes a gate that has no floor


def failures(outcomes: list[Outcome]) -> list[str]:
    """A problem for each node that failed, with its last line. Nodes that we stopped count only if none failed."""
    failed = [outcome for outcome in outcomes if outcome.exit_code]
    if not failed:
        failed = [outcome for outcome in outcomes if not outcome.ok]
    problems = []
    for outcome in failed:
        last_line = process.last_line(outcome.stdout + outcome.stderr)
        problems.append(f"{outcome}: {last_line}".rstrip(": "))
    return problems


def script(name: str, /, **inputs: shell.Input) -> str:
    """The text of a file of `scripts/`, with its inputs."""
    return shell.script(_HERE / "scripts" / name, **inputs)


def place_program(name: str) -> str:
    """Shell that puts a file of `programs/` into ~/.bakery-bench on a node."""
    text = (_HERE / "programs" / name).read_text("utf-8")
    return f"mkdir -p .bakery-bench && printf %s {shlex.quote(text)} >.bakery-bench/{name}"
