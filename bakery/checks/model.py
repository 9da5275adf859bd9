"""A check that is ready to run, and its result."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from bakery.registry.document import Status
    from bakery.registry.manifest import CheckEntry

Capability = Literal["gpu", "efa", "kernel", "modules", "memlock"]


@dataclass(frozen=True)
class CheckFile:
    """A file that is uploaded for a check to use."""

    path: str  # under `checks/` if it is the role's own, else under `shared/`
    mode: int
    content: bytes


@dataclass(frozen=True)
class Check:
    """A bash script that passes by exiting 0."""

    role: str
    name: str
    script: str
    needs: tuple[Capability, ...]
    timeout: int
    files: tuple[CheckFile, ...]
    on_gate: bool = True
    holds_secret: bool = False


@dataclass(frozen=True)
class CheckResult:
    """How a check ended on one instance."""

    role: str
    name: str
    status: Status
    detail: str
    seconds: float = 0
    recorded: dict[str, str] = field(default_factory=dict)


def count_by_status(results: Iterable[CheckResult | CheckEntry]) -> dict[str, int]:
    """How many checks passed, failed and are untested, in that order."""
    counts = {"passed": 0, "failed": 0, "untested": 0}
    for result in results:
        counts[result.status] += 1
    return counts
