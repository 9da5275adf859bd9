"""The ledger: a recipe's channel history, protected versions and regions.

They share one document, so that one conditional write puts a promotion, a `bakery pin` and a prune in order.
"""

import secrets
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry.document import Document, Instant
from bakery.registry.record import Record

# A prune that died must not bar an image for good.
_CONDEMNED_FOR = timedelta(minutes=15)


class Move(Document):
    """One change of a channel's target."""

    action: str = Field(description="`build`, `promote` or `rollback`.")
    version: str = Field(description="The version that the channel went to.")
    ami_id: str = Field(description="That version's AMI in the region that baked it.")
    who: str = Field(description="The ARN of who moved it.")
    reason: str = Field(description="The `--reason`, or what the build or the gate said.")
    forced: bool = Field(description="Whether `stable` moved without a pass of the recipe's own gate.")
    when: Instant = Field(description="The time, in UTC.")
    id: str = Field(description="A random id, by which a write whose reply was lost knows that it took effect.")

    @classmethod
    def now(cls, action: str, version: str, ami_id: str, who: str, reason: str = "", forced: bool = False) -> Self:
        """A move that is made at this moment."""
        return cls(
            action=action,
            version=version,
            ami_id=ami_id,
            who=who,
            reason=reason,
            forced=forced,
            when=times.iso(),
            id=secrets.token_hex(8),
        )


class Protection(Document):
    """What `bakery pin` noted about a version that `prune` must spare."""

    who: str = Field(description="The ARN of who protected it.")
    reason: str = Field(description="The `--reason`.")


@dataclass(frozen=True)
class ChannelMove:
    """A move together with its channel: one row of `bakery history`."""

    channel: str
    move: Move

    def summary(self) -> Json:
        return {"channel": self.channel, **self.move.plain()}


class Ledger(Document):
    """One recipe's ledger. The `with_` methods give a changed copy."""

    channels: dict[str, list[Move]] = Field(description="Each channel's moves, oldest first.")
    protected: dict[str, Protection] = Field(alias="pinned", description="The versions that `bakery pin` protects.")
    regions: list[str] = Field(description="The other regions that may hold copies.")
    condemned: dict[str, Instant] = Field(
        description="The versions that a prune is removing, and since when. A mark lapses after 15 minutes."
    )

    @classmethod
    def empty(cls) -> Self:
        return cls(channels={}, pinned={}, regions=[], condemned={})

    @model_validator(mode="after")
    def _require_whole_histories(self) -> Self:
        for channel in self.channels:
            self.stack(channel)
        return self

    def stack(self, channel: str) -> list[Move]:
        """The channel's moves that no rollback has undone, the current one last."""
        stack: list[Move] = []
        for move in self.channels.get(channel, []):
            if move.action != "rollback":
                stack.append(move)
                continue
            stack = stack[:-1]
            while stack and stack[-1].version != move.version:
                stack.pop()
            if not stack:
                raise ValueError(f"{channel} is rolled back to {move.version}, where it never was")
        return stack

    def target(self, channel: str) -> Move | None:
        """The move that names the channel's current image."""
        stack = self.stack(channel)
        return stack[-1] if stack else None

    def targets(self) -> dict[str, Move]:
        """The current target of each channel."""
        return {channel: self.stack(channel)[-1] for channel, moves in self.channels.items() if moves}

    def previous(self, channel: str, existing: Collection[str] | None = None) -> Move | None:
        """The move that a rollback would return to. If `existing` is given, it passes over all other versions."""
        stack = self.stack(channel)
        for move in reversed(stack):
            if move.version != stack[-1].version and (existing is None or move.version in existing):
                return move
        return None

    def history(self) -> list[ChannelMove]:
        """The moves of all channels, oldest first."""
        rows = [ChannelMove(channel, move) for channel, moves in self.channels.items() for move in moves]
        return sorted(rows, key=lambda row: row.move.when)

    def still_condemned(self) -> dict[str, str]:
        """The marks of prunes that have not lapsed."""
        lapsed = times.iso(times.now() - _CONDEMNED_FOR)
        return {version: since for version, since in self.condemned.items() if since > lapsed}

    def refuse_condemned(self, recipe: str, version: str) -> None:
        """Raise an error if a prune is removing the version."""
        if version in self.still_condemned():
            raise BakeryError(f"A prune is removing {recipe}:{version}.", "Choose another version, or build again.")

    def with_move(self, channel: str, move: Move) -> Self:
        moves = [*self.channels.get(channel, []), move]
        return self.model_copy(update={"channels": self.channels | {channel: moves}})

    def with_protection(self, version: str, who: str, reason: str) -> Self:
        earlier = self.protected[version].plain() if version in self.protected else {}
        protection = Protection.model_validate(earlier | {"who": who, "reason": reason})
        return self.model_copy(update={"protected": self.protected | {version: protection}})

    def without_protection(self, version: str) -> Self:
        others = {other: protection for other, protection in self.protected.items() if other != version}
        return self.model_copy(update={"protected": others})

    def with_regions(self, regions: Iterable[str]) -> Self:
        return self.model_copy(update={"regions": sorted({*self.regions, *regions})})

    def with_condemned(self, versions: Iterable[str], since: str) -> Self:
        return self.model_copy(update={"condemned": self.condemned | dict.fromkeys(versions, since)})


def _key(recipe: str) -> str:
    return f"recipes/{recipe}/ledger.json"


def _parse(record: Record, recipe: str, data: Json | None) -> Ledger:
    if data is None:
        return Ledger.empty()
    return Ledger.parse(data, record.url(_key(recipe)))


def read(record: Record, recipe: str) -> Ledger:
    """The recipe's ledger, which is empty if nothing has been written yet."""
    return _parse(record, recipe, record.read(_key(recipe)))


def update(record: Record, recipe: str, change: Callable[[Ledger], Ledger]) -> Ledger:
    """Store what `change` makes of the ledger, and give that. If others write too, it runs again on their ledger."""

    def apply(data: Json | None) -> Json:
        changed = change(_parse(record, recipe, data))
        return changed.model_copy(update={"condemned": changed.still_condemned()}).plain()

    return _parse(record, recipe, record.update(_key(recipe), apply))
