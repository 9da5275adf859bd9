"""A check that is ready to run, and its result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Capability = Literal["gpu", "efa", "kernel", "modules", "memlock"]
Status = Literal["passed", "failed", "untested"]


@dataclass(frozen=True)
class File:
    path: str  # under `checks/` if it is the role's own, else under `shared/`
    mode: int
    content: bytes


@dataclass(frozen=True)
class Check:
    role: str
    name: str
    script: str
    needs: tuple[Capability, ...]
    timeout: int
    files: tuple[File, ...]
    on_gate: bool = True
    holds_secret: bool = False


@dataclass(frozen=True)
class Result:
    role: str
    name: str
    status: Status
    detail: str
    seconds: float = 0
    recorded: dict[str, str] = field(default_factory=dict)


def count_by_status(results: Iterable[Result]) -> dict[str, int]:
    counts = {"passed": 0, "failed": 0, "untested": 0}
    for result in results:
        counts[result.status] += 1
    return counts
