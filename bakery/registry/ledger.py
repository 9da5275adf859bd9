"""The ledger: a recipe's channel history, protected versions and regions.

They share one document, so that one conditional write puts a promotion, a `bakery pin` and a prune in order.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from bakery import aws
from bakery.core import progress, times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import witness
from bakery.registry.document import Document, Instant
from bakery.registry.images import VERSION
from bakery.registry.record import Record, ledger_key
from bakery.registry.witness import Witness

# A prune that died must not bar an image for good.
CONDEMNED_FOR = timedelta(minutes=15)


class Move(Document):
    """One change of a channel's target."""

    action: str = Field(description="`build`, `promote` or `rollback`.")
    version: str = Field(pattern=rf"^{VERSION}$", description="The version that the channel went to.")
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
            del stack[-1:]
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

    def history(self) -> list[ChannelMove]:
        """The moves of all channels, oldest first."""
        rows = [ChannelMove(channel, move) for channel, moves in self.channels.items() for move in moves]
        return sorted(rows, key=lambda row: row.move.when)

    def still_condemned(self) -> dict[str, str]:
        """The marks of prunes that have not lapsed."""
        lapsed = times.iso(times.now() - CONDEMNED_FOR)
        return {version: since for version, since in self.condemned.items() if since > lapsed}

    def refuse_condemned(self, recipe: str, version: str) -> None:
        """Raise an error if a prune is removing the version."""
        if version in self.still_condemned():
            raise being_removed(recipe, version)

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

    def with_condemned(self, marks: Mapping[str, str]) -> Self:
        return self.model_copy(update={"condemned": {**self.condemned, **marks}})

    def without_condemned(self, versions: Iterable[str]) -> Self:
        lifted = set(versions)
        others = {version: since for version, since in self.condemned.items() if version not in lifted}
        return self.model_copy(update={"condemned": others})


@dataclass(frozen=True)
class WholeLedger:
    """A ledger that its witness recognises, and the pinned versions that only the witness still has."""

    ledger: Ledger
    lost_pins: set[str]


def being_removed(recipe: str, version: str) -> BakeryError:
    """The refusal of a version that a prune has marked."""
    remedy = "Choose another version, or build with --force. If that prune has died, its mark lapses in 15 minutes."
    return BakeryError(f"A prune is removing {recipe}:{version}.", remedy)


def how_to_restore(record: Record, recipe: str) -> str:
    """The remedy for a ledger that is lost or damaged."""
    return (
        f"`bakery restore-ledger {recipe}` restores it from the earlier versions that the bucket keeps "
        f"(`aws s3api list-object-versions --bucket {record.bucket} --prefix {ledger_key(recipe)}`). "
        "If there is none and you have no backup to put there, "
        f"`bakery restore-ledger {recipe} --start-over` goes on without its history."
    )


def parse(record: Record, recipe: str, data: Json | None) -> Ledger:
    """The ledger in a stored document, or an empty one for none."""
    if data is None:
        return Ledger.empty()
    return Ledger.parse(data, record.url(ledger_key(recipe)), how_to_restore(record, recipe))


def stored(record: Record, recipe: str) -> Ledger | None:
    """The recipe's ledger, or None if the bucket has none."""
    data = record.read(ledger_key(recipe), how_to_restore(record, recipe))
    return None if data is None else parse(record, recipe, data)


def read(record: Record, recipe: str) -> Ledger:
    """The recipe's ledger, which is empty if nothing has been written yet."""
    return stored(record, recipe) or Ledger.empty()


def read_whole(record: Record, recipe: str) -> WholeLedger:
    """The ledger, for who must be sure that it lacks nothing. It is an error if it has been lost."""
    seen, current = witness.compare(record, recipe, witness.read(record, recipe), lambda: stored(record, recipe))
    if seen.loss:
        what = "is gone" if current is None else "lacks what it once held"
        cause = f"The ledger of {recipe} is lost, so nothing is removed: {record.url(ledger_key(recipe))} {what}."
        raise BakeryError(cause, how_to_restore(record, recipe))
    current = current or Ledger.empty()
    return WholeLedger(current, set(seen.pins) - current.protected.keys())


def is_lost(record: Record, recipe: str) -> bool:
    """Whether the ledger is known to be gone, or to lack what it once held. A damaged witness knows nothing."""
    with suppress(BakeryError):
        seen, _ = witness.compare(record, recipe, witness.read(record, recipe), lambda: stored(record, recipe))
        return seen.loss is not None
    return False


def explain_if_lost(record: Record, recipe: str, consequence: str) -> None:
    """Raise an error that names the loss, for a command that did not find in the ledger what it needs."""
    if is_lost(record, recipe):
        raise BakeryError(f"The ledger of {recipe} is lost, so {consequence}.", how_to_restore(record, recipe))


def update(record: Record, recipe: str, change: Callable[[Ledger], Ledger]) -> Ledger:
    """Store what `change` makes of the ledger, and give that. If others write too, it runs again on their ledger."""

    def apply(data: Json | None) -> Json:
        before = parse(record, recipe, data)
        changed = change(before)
        added = witness.entries(changed) - witness.entries(before)
        if data is None or added:  # a loss must be on record before a new ledger hides it
            with suppress(BakeryError):  # a damaged witness stops a prune by itself, and must not stop a rollback
                update_witness(record, recipe, lambda known: known.expecting(added))
        return changed.model_copy(update={"condemned": changed.still_condemned()}).plain()

    after = parse(record, recipe, record.update(ledger_key(recipe), apply, how_to_restore(record, recipe)))
    with suppress(*aws.FAILURES):  # the change is made, and the next one brings the witness up to date
        if update_witness(record, recipe).loss:
            progress.warn(
                f"The earlier ledger of {recipe} is lost, which stops `prune`. {how_to_restore(record, recipe)}"
            )
    return after


def update_witness(record: Record, recipe: str, change: Callable[[Witness], Witness] = lambda known: known) -> Witness:
    """Let the witness see the ledger as it is now, and store what `change` makes of it."""
    return witness.update(record, recipe, lambda: stored(record, recipe), change)
