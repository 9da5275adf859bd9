"""Running a script of this package on nodes of which any may be sick."""

from collections.abc import Mapping
from pathlib import Path

from bakery.cluster.health.report import Finding
from bakery.core import excerpts, process, shell
from bakery.core.printable import printable
from bakery.remote.fleet import Fleet, Outcome
from bakery.remote.node import Node

# What stands before the paths of sysfs and /dev on a node.
ROOT = ""
_LONGEST_QUOTE = 200


def script(name: str, /, **inputs: shell.Input) -> str:
    """The text of a script of this package, with its inputs."""
    return shell.script(Path(__file__).with_name(name), root=ROOT, **inputs)


def each(fleet: Fleet, scripts: Mapping[Node, str], timeout: float) -> dict[Node, Outcome]:
    """Each node's outcome. A fleet stops all scripts when it loses a node, so those of the others are run again."""
    outcomes = {outcome.node: outcome for outcome in fleet.run(scripts, timeout=timeout)}
    if not any(outcome.lost for outcome in outcomes.values()):
        return outcomes
    stopped = [node for node, outcome in outcomes.items() if outcome.exit_code is None and not outcome.lost]
    return outcomes | each(fleet, {node: scripts[node] for node in stopped}, timeout)


def quote(line: str) -> str:
    """A line of a node's output, fit to end a sentence of ours."""
    return printable(excerpts.beginning(line.strip(), _LONGEST_QUOTE)).rstrip(".")


def loss(outcome: Outcome) -> Finding:
    """The finding for a node that was lost."""
    return Finding("unreachable", f"It {last_words(outcome)}.")


def last_words(outcome: Outcome) -> str:
    """Why a script failed."""
    words = outcome.problem or process.last_line(outcome.answer + outcome.stderr)
    return quote(words or f"exit code {outcome.exit_code}")
