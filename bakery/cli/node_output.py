"""Printing what nodes print, each line after its node's rank."""

import sys
from typing import IO, TYPE_CHECKING

from bakery.cli.app import this
from bakery.core import lines

if TYPE_CHECKING:
    from bakery.remote.node import Node


class Printer:
    """Prints whole lines, however long. Under --json they go to standard error.

    The parts of a very long line wait in a temporary file, so that no other node's line lands between them. Only the
    standard output of a node that `is_alone` has nothing to wait for.
    """

    def __init__(self, is_alone: bool = False) -> None:
        self._is_alone = is_alone
        self._is_inside_line = False
        self._waiting: dict[tuple[int, bool], IO[str]] = {}

    def __call__(self, node: "Node", line: str, is_error: bool) -> None:
        target = sys.stderr if is_error or this.json else sys.stdout
        source = (node.rank, is_error)
        prefix = f"[{node.rank}] "
        is_unfinished = isinstance(line, lines.UnfinishedLine)
        if self._is_alone and target is sys.stdout:
            target.write(lines.terminated(line) if self._is_inside_line else prefix + lines.terminated(line))
            self._is_inside_line = is_unfinished
        elif is_unfinished:
            self._put_aside(source, line)
        elif source in self._waiting:
            target.write(prefix)
            self._print_waiting(source, target)
            target.write(f"{line}\n")
        else:
            target.write(f"{prefix}{line}\n")
        target.flush()

    def _put_aside(self, source: tuple[int, bool], part: str) -> None:
        import tempfile

        if source not in self._waiting:
            self._waiting[source] = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
        self._waiting[source].write(part)

    def _print_waiting(self, source: tuple[int, bool], target: IO[str]) -> None:
        with self._waiting.pop(source) as parts:
            parts.seek(0)
            while text := parts.read(lines.LONGEST_PART):
                target.write(text)
