"""A recipe's channel history, pins and regions, in one document so that one conditional write orders them all."""

import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import timedelta

from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry.record import Record

# A prune that died must not bar an image for good.
_CONDEMNED_FOR = timedelta(minutes=15)


@dataclass(frozen=True)
class Move:
    action: str  # build, promote or rollback
    version: str
    ami_id: str
    who: str
    reason: str = ""
    forced: bool = False
    when: str = field(default_factory=times.iso)
    # Lets a write whose reply was lost recognise itself.
    id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass
class Ledger:
    channels: dict[str, list[Move]] = field(default_factory=dict)
    pinned: dict[str, Json] = field(default_factory=dict)  # by version
    regions: list[str] = field(default_factory=list)  # that hold copies
    condemned: dict[str, str] = field(default_factory=dict)  # when a prune took each version on

    @classmethod
    def of(cls, document: Json | None) -> "Ledger":
        stored = dict(document or {})
        channels = {name: [Move(**move) for move in moves] for name, moves in stored.pop("channels", {}).items()}
        return cls(channels, **stored)

    def stack(self, channel: str) -> list[Move]:
        """The targets that rollbacks have not undone, the current one last."""
        stack: list[Move] = []
        for move in self.channels.get(channel, []):
            if move.action != "rollback":
                stack.append(move)
                continue
            stack.pop()
            while stack[-1].version != move.version:
                stack.pop()
        return stack

    def target(self, channel: str) -> Move | None:
        return next(reversed(self.stack(channel)), None)

    def previous(self, channel: str, exists: Callable[[str], bool]) -> Move | None:
        """What a rollback would return to."""
        *earlier, current = self.stack(channel)
        return next((m for m in reversed(earlier) if m.version != current.version and exists(m.version)), None)

    def still_condemned(self) -> dict[str, str]:
        lapsed = times.iso(times.now() - _CONDEMNED_FOR)
        return {version: at for version, at in self.condemned.items() if at > lapsed}


def _key(recipe: str) -> str:
    return f"recipes/{recipe}/ledger.json"


def read(record: Record, recipe: str) -> Ledger:
    return Ledger.of(record.read(_key(recipe)))


def update(record: Record, recipe: str, change: Callable[[Ledger], None]) -> Ledger:
    """`change` may run several times, each on a fresh ledger."""

    def apply(document: Json | None) -> Json:
        ledger = Ledger.of(document)
        change(ledger)
        ledger.condemned = ledger.still_condemned()
        return asdict(ledger)

    return Ledger.of(record.update(_key(recipe), apply))


def refuse_condemned(ledger: Ledger, recipe: str, version: str) -> None:
    if version in ledger.still_condemned():
        raise BakeryError(f"A prune is removing {recipe}:{version}.", "Choose another version, or build again.")
