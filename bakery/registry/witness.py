"""The witness: a small document that says what a recipe's ledger has held, so that its loss cannot go unnoticed.

A ledger that is deleted is started anew by the next build, and then looks whole. It cannot carry an id of its own,
since the first release refuses a key that it does not know. So the witness knows it by its moves and pins.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Self

from pydantic import Field

from bakery import aws
from bakery.aws import amis, tags
from bakery.core import times
from bakery.core.files import Json
from bakery.registry import pointers
from bakery.registry.document import Document, Instant
from bakery.registry.record import Record, ledger_key

if TYPE_CHECKING:
    from bakery.registry.ledger import Ledger

ReadLedger = Callable[[], "Ledger | None"]


def key(recipe: str) -> str:
    """It lies apart from the recipe's folder, which may be deleted as a whole."""
    return f"witnesses/{recipe}.json"


def entries(ledger: Ledger | None) -> set[str]:
    """The ids of a ledger's moves, and the versions that it protects."""
    if ledger is None:
        return set()
    return {move.id for moves in ledger.channels.values() for move in moves} | ledger.protected.keys()


class Loss(Document):
    """That the ledger was found to be gone, or to lack what it had."""

    when: Instant = Field(description="When that was found, in UTC.")
    pins: list[str] = Field(description="The versions that were known to be pinned then.")
    later: list[str] = Field(description="The ids of the moves, and the pinned versions, of the ledger in its place.")


class Witness(Document):
    """A recipe's witness. It is written after the ledger and read before it, so it never knows more than that holds."""

    moves: list[str] = Field(description="The id of each channel's last move. They stay as they are during a loss.")
    pins: list[str] = Field(description="The versions that were pinned and not unpinned. `prune` spares them all.")
    loss: Loss | None = Field(description="Null while the ledger is whole.")

    @classmethod
    def blank(cls) -> Self:
        return cls(moves=[], pins=[], loss=None)

    def recognises(self, ledger: Ledger) -> bool:
        """Whether this is the ledger that the witness knew, or a continuation of it."""
        if self.moves:
            return entries(ledger).issuperset(self.moves)
        if self.loss is None:
            return True
        if self.loss.pins:
            return all(version in ledger.protected for version in self.loss.pins)
        # It was lost before it had a witness, so all that tells it from its replacement is that it is older.
        older_moves = {row.move.id for row in ledger.history() if row.move.when <= self.loss.when}
        return bool((older_moves | ledger.protected.keys()) - set(self.loss.later))

    def after_seeing(self, ledger: Ledger | None) -> Self:
        """The witness once it has seen this ledger, or that there is none."""
        if ledger is not None and self.recognises(ledger):
            return self.accepting(ledger)
        return self.with_loss(ledger)

    def accepting(self, ledger: Ledger) -> Self:
        """The witness that takes this ledger for whole. It keeps pins that an older version of the ledger lacks."""
        last_moves = sorted(moves[-1].id for moves in ledger.channels.values() if moves)
        return self.model_copy(update={"moves": last_moves, "pins": self._pins_with(ledger), "loss": None})

    def with_loss(self, replacement: Ledger | None) -> Self:
        loss = self.loss or Loss(when=times.iso(), pins=self.pins, later=sorted(entries(replacement)))
        return self.model_copy(update={"pins": self._pins_with(replacement), "loss": loss})

    def expecting(self, new_entries: Collection[str]) -> Self:
        """The witness just before these are added to the ledger. During a loss they must not pass for old ones."""
        if self.loss is None:
            return self
        later = sorted({*self.loss.later, *new_entries})
        return self.model_copy(update={"loss": self.loss.model_copy(update={"later": later})})

    def without_pin(self, version: str) -> Self:
        return self.model_copy(update={"pins": [other for other in self.pins if other != version]})

    def _pins_with(self, ledger: Ledger | None) -> list[str]:
        return sorted({*self.pins, *(ledger.protected if ledger else ())})


def _if_damaged(recipe: str) -> str:
    return f"`bakery restore-ledger {recipe}` checks the ledger, and writes its witness anew."


def read(record: Record, recipe: str) -> Json | None:
    """The stored witness, for `compare`."""
    return record.read(key(recipe), _if_damaged(recipe))


def compare(record: Record, recipe: str, data: Json | None, read_ledger: ReadLedger) -> tuple[Witness, Ledger | None]:
    """The witness once it has seen the ledger, and that ledger, which is read last or a race would look like a loss."""
    if data is not None:
        known = Witness.parse(data, record.url(key(recipe)), _if_damaged(recipe))
        ledger = read_ledger()
        return known.after_seeing(ledger), ledger

    # The first release wrote no witness. A channel's parameter, which follows a move in the ledger, serves as one.
    parameters = pointers.listed(record.cloud, recipe)
    ledger = read_ledger()
    channels = ledger.channels if ledger else {}
    unexplained = [ami_id for (_, channel), ami_id in parameters.items() if channel not in channels]
    if any(not _is_copy(record.cloud, ami_id) for ami_id in unexplained):
        return Witness.blank().with_loss(ledger), ledger
    if ledger is not None:
        return Witness.blank().accepting(ledger), ledger
    if record.was_deleted(ledger_key(recipe)):
        return Witness.blank().with_loss(None), None
    return Witness.blank(), None


def update(record: Record, recipe: str, read_ledger: ReadLedger, change: Callable[[Witness], Witness]) -> Witness:
    """Store what `change` makes of the witness once it has seen the ledger. One that knows nothing is not made."""

    def apply(data: Json | None) -> Json | None:
        seen, _ = compare(record, recipe, data, read_ledger)
        changed = change(seen)
        if data is None:
            if changed == Witness.blank():
                return None
            record.keep_versions()  # the first release made its buckets without
        return changed.plain()

    stored = record.update(key(recipe), apply, _if_damaged(recipe))
    return Witness.model_validate(stored) if stored else Witness.blank()


def _is_copy(cloud: aws.Cloud, ami_id: str) -> bool:
    """Whether the AMI was published here, so that its channel is in another region's ledger."""
    raw = amis.describe(cloud, ami_id)
    return raw is not None and tags.of(raw).get(tags.HOME, cloud.region) != cloud.region
