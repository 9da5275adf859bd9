"""Where a host's name begins in a line of NCCL's, when other text runs into it with no gap."""

import re
from collections import Counter

from bakery.bench.nccl_log import formats

_LONGEST_NAME = 255
_NAME_BACKWARDS = re.compile(r"[\w.-]*")
_CELL = re.compile(rf"{formats.WORD}|{formats.FIGURE}")
# A name that resembles another host's is a host of its own, and no accident, if it starts this many lines.
_NO_ACCIDENT = 3


def _name_before(line: str, end: int) -> str:
    backwards = _NAME_BACKWARDS.match(line[max(0, end - _LONGEST_NAME) : end][::-1])
    return backwards[0][::-1] if backwards else ""


def _without_cell(line: str, end: int) -> str:
    """The name that ends at `end`, less a cell of a row that runs into it."""
    name = _name_before(line, end)
    word_start = line.rfind(" ", max(0, end - _LONGEST_NAME), end) + 1
    if word_start and (cell := _CELL.match(line, word_start, end)):
        return line[max(cell.end(), end - len(name)) : end]
    return name


class Hosts:
    """The hosts of a log: those in the list of devices, and those that start NCCL's lines."""

    def __init__(self, lines: list[str]) -> None:
        self.names: set[str] = set()
        self._endings: set[str] = set()
        for line in lines:
            if listed := formats.RANK_HOST.search(line):
                self._add(listed["host"])
        any_listed = bool(self.names)

        unlisted: Counter[str] = Counter()
        for line in lines:
            debug = formats.DEBUG.search(line)
            if not debug:
                continue
            name = _name_before(line, debug.start())
            if self._resembles_a_host(name):
                continue
            # Without a list of devices or a row, a name that starts like a cell is more likely a name.
            if any_listed or formats.ROW.search(line, 0, debug.start()):
                name = _without_cell(line, debug.start())
            unlisted[name] += 1
        for name in sorted(unlisted, key=lambda name: (-unlisted[name], len(name))):
            if name and (unlisted[name] >= _NO_ACCIDENT or not self._resembles_a_host(name)):
                self._add(name)

    def _add(self, name: str) -> None:
        name = name[-_LONGEST_NAME:]
        self.names.add(name)
        self._endings.update(name[start:] for start in range(len(name)))

    def _resembles_a_host(self, name: str) -> bool:
        return name in self._endings or self._host_at_end_of(name) is not None

    def _host_at_end_of(self, text: str) -> str | None:
        return next((text[start:] for start in range(len(text)) if text[start:] in self.names), None)

    def before(self, line: str, end: int) -> str | None:
        """The host whose name ends at `end`. None if the line was torn inside that name."""
        return self._host_at_end_of(_name_before(line, end))
