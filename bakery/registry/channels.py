"""Moving a channel, first in the ledger and then in each region's parameter. `promotion` decides what may move."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.registry import ledger, spread
from bakery.registry.images import VERSION, Image
from bakery.registry.ledger import ChannelMove, Ledger, Move
from bakery.registry.pointers import LATEST as LATEST
from bakery.registry.pointers import STABLE as STABLE
from bakery.registry.record import Record


@dataclass(frozen=True)
class MoveResult:
    """Where a channel points after a move."""

    image: Image
    channel: str
    previous: str | None  # the version before; the image's own if nothing had to change
    lagging: dict[str, str]  # why a region still has another image, by region

    @property
    def changed(self) -> bool:
        return self.previous != self.image.version

    def summary(self) -> Json:
        return self.image.summary() | {"channel": self.channel, "previous": self.previous, "lagging": self.lagging}

    def __str__(self) -> str:
        before = f"was {self.previous or 'unset'}" if self.changed else "already"
        return f"{self.image.recipe}:{self.channel} is {self.image.version} ({self.image.ami_id}; {before})"


class ReturnRefusal(BakeryError):
    """An automatic move would return a channel to a version that it has left."""


def check_name(channel: str) -> str:
    """The channel's name, if SSM takes it and it cannot be mistaken for a version."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", channel, re.ASCII) or re.fullmatch(VERSION, channel):
        raise BadInput(f"'{channel}' cannot name a channel.", "Use letters, digits and -_. and not a version.")
    return channel


def append(record: Record, recipe: str, channel: str, choose: Callable[[Ledger], Move | None]) -> Ledger:
    """Add the move that `choose` makes of the current ledger, once however often the write is retried."""
    tried: set[str] = set()

    def change(current: Ledger) -> Ledger:
        if any(past.id in tried for past in current.channels.get(channel, [])):
            return current  # the write took effect, and its reply was lost
        chosen = choose(current)
        if chosen is None:
            return current
        current.refuse_condemned(recipe, chosen.version)
        tried.add(chosen.id)
        return current.with_move(channel, chosen)

    return ledger.update(record, recipe, change)


def update_pointers(record: Record, image: Image, channel: str, previous: str | None, regions: list[str]) -> MoveResult:
    """Make the parameters follow a move that is in the ledger, and warn of each region that cannot."""
    lagging = spread.to_all_regions(record, image.recipe, channel, regions)
    for region, why in lagging.items():
        remedy = f"`bakery publish {image.recipe}:{image.version} --to-region {region}` brings it up to date."
        progress.warn(f"{image.recipe}:{channel} lags in {region}: {why.rstrip('.')}. {remedy}")
    return MoveResult(image, channel, previous, lagging)


def move(
    record: Record,
    image: Image,
    channel: str,
    action: str,
    reason: str = "",
    forced: bool = False,
    automatic: bool = False,
) -> MoveResult:
    """Point the channel at the image. Repeating it only makes the parameters agree.

    An `automatic` move never returns a channel to a version that it has left.
    """
    previous: str | None = None

    def choose(current: Ledger) -> Move | None:
        nonlocal previous
        target = current.target(channel)
        previous = target.version if target else None
        if previous == image.version:
            return None
        if automatic and any(past.version == image.version for past in current.channels.get(channel, [])):
            cause = f"{channel} was rolled back or moved on from {image.version}, so it stays where it is."
            raise ReturnRefusal(cause, f"`bakery promote {image.name} {channel}` moves it by hand.")
        return Move.now(action, image.version, image.ami_id, record.cloud.caller, reason, forced)

    after = append(record, image.recipe, channel, choose)
    return update_pointers(record, image, channel, previous, after.regions)


def history(record: Record, recipe: str, channel: str | None = None) -> list[ChannelMove]:
    """The moves of one channel of the recipe, or of all, oldest first."""
    current = ledger.read(record, recipe)
    rows = [row for row in current.history() if channel in (None, row.channel)]
    if not rows:
        subject = f"{recipe}:{channel}" if channel else recipe
        remedy = suggest(channel or "", current.channels) or "`bakery images` lists the recipes that do."
        raise BakeryError(f"{subject} has no history in {record.cloud.region}.", remedy)
    return rows
