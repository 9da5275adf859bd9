"""What an upgrade did, in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Collection, Iterable, Iterator

from .protection import Protection
from .system import Failure, KeptBack, Package

# The role shows the lines that start so on the terminal too.
NOTE = "upgrade: "
_MOST_NAMES = 8


@dataclass(frozen=True)
class Move:
    """A package whose versions differ. They are empty where it is absent."""

    name: str
    old: str
    new: str

    def __str__(self) -> str:
        if not self.old:
            return f"added {self.name} {self.new}"
        if not self.new:
            return f"removed {self.name} {self.old}"
        return f"upgraded {self.name} {self.old} -> {self.new}"


def moves(before: set[Package], after: set[Package]) -> list[Move]:
    names = sorted({package.name for package in before ^ after})
    return [Move(name, _versions(name, before), _versions(name, after)) for name in names]


def _versions(name: str, packages: Iterable[Package]) -> str:
    return ", ".join(sorted(package.version for package in packages if package.name == name))


def require_untouched(moved: Iterable[Move], protection: Protection) -> None:
    """A package's own scripts, or a hook of the package manager, can do what no option forbids."""
    wrong = [f"  {move}, though {protection.reason(move.name)}" for move in moved if protection.reason(move.name)]
    if wrong:
        remedy = "The bake's log shows which package did that. Hold that one in a script, or remove `upgrade`."
        raise Failure("\n".join(["The upgrade has moved what must stay:", *wrong, remedy]))


def lines(moved: Collection[Move], kept: Collection[KeptBack], protection: Protection) -> Iterator[str]:
    yield from map(str, moved)
    for each in kept:
        yield f"kept back {each.name} from {each.offered}: {protection.reason(each.name) or each.reason}"
    upgraded = sum(1 for move in moved if move.old and move.new)
    yield f"{NOTE}{upgraded} upgraded, {len(kept)} kept back"
    # Nobody expects these to stay.
    unprotected = [each.name for each in kept if not protection.reason(each.name)]
    if unprotected:
        more = f" and {len(unprotected) - _MOST_NAMES} more" if len(unprotected) > _MOST_NAMES else ""
        yield warning(f"Could not upgrade {', '.join(unprotected[:_MOST_NAMES])}{more}. The bake's log says why.")


def warning(text: str) -> str:
    return f"{NOTE}WARNING: {text}"
