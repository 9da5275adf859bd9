"""What `survey.sh` has found on a node."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from bakery.catalog import tables
from bakery.catalog.instance_types import InstanceType
from bakery.cluster.health import asking
from bakery.remote.node import Node

# Without the persistence daemon, nvidia-smi has to start every GPU first.
COMMAND_SECONDS = 60
# The survey has six commands that may each use up their time.
LONGEST_SECONDS = 7 * COMMAND_SECONDS

_END_OF_SECTION = re.compile(r"^@@ ([a-z-]+) (\d+)$", re.MULTILINE)
_NOT_FOUND = 127
_KILLED = (124, 137)


@dataclass(frozen=True)
class Section:
    """One command's output and exit code."""

    text: str = ""
    exit_code: int = _NOT_FOUND

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def is_missing(self) -> bool:
        """Whether the node has no such program."""
        return self.exit_code == _NOT_FOUND

    @property
    def hung(self) -> bool:
        return self.exit_code in _KILLED

    @property
    def complaint(self) -> str:
        """Why the command failed."""
        if self.hung:
            return f"no answer in {COMMAND_SECONDS} s"
        return asking.quote(self.text.partition("\n")[0]) or f"exit code {self.exit_code}"


@dataclass(frozen=True)
class Survey:
    """The output of a node's tools, by the name of its section."""

    node: Node
    sections: Mapping[str, Section]

    def __getitem__(self, name: str) -> Section:
        return self.sections.get(name, Section())

    @property
    def instance_type(self) -> InstanceType | None:
        """The node's type, if the catalog has it. An adopted host's is the one that its firmware names."""
        name = self.node.instance_type or self["product"].text
        if not re.fullmatch(r"[a-z0-9-]+\.[a-z0-9-]+", name):
            return None
        return tables.load().instance_type(name)

    @property
    def type_name(self) -> str:
        """The name of the node's type, or nothing if that is unknown."""
        return self.instance_type.name if self.instance_type else self.node.instance_type

    def has(self, program: str) -> bool:
        """Whether the node has one of the programs that the survey looks for."""
        return program in [PurePosixPath(path).name for path in self["programs"].text.splitlines()]


def script() -> str:
    return asking.script("survey.sh", seconds=COMMAND_SECONDS)


def parse(node: Node, output: str) -> Survey:
    """The survey in the script's output."""
    sections = {}
    start = 0
    for end in _END_OF_SECTION.finditer(output):
        sections[end[1]] = Section(output[start : end.start()].strip(), int(end[2]))
        start = end.end()
    return Survey(node, sections)


def usual(counts: list[int]) -> int:
    """The number of devices that most peers have. Of two that are as common it is the higher, as devices get lost."""
    return max(counts, key=lambda count: (counts.count(count), count), default=0)
