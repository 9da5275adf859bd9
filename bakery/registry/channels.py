"""Moving a channel, first in the ledger and then in each region's parameter. `stable` moves through `promotion`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.registry import ledger, spread, stable_policy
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
    passed_over: Mapping[str, str] = field(default_factory=dict)  # why a rollback did not take a version

    @property
    def changed(self) -> bool:
        return self.previous != self.image.version

    def summary(self) -> Json:
        return self.image.summary() | {
            "channel": self.channel,
            "previous": self.previous,
            "lagging": self.lagging,
            "passed_over": dict(self.passed_over),
        }

    def __str__(self) -> str:
        before = f"was {self.previous or 'unset'}" if self.changed else "already"
        lines = passed_over_lines(self.passed_over)
        lines.append(f"{self.image.recipe}:{self.channel} is {self.image.version} ({self.image.ami_id}; {before})")
        return "\n".join(lines)


def passed_over_lines(passed_over: Mapping[str, str]) -> list[str]:
    """A line for each version that a rollback did not take."""
    return [f"Passed over {version}: {why}" for version, why in passed_over.items()]


@dataclass(frozen=True)
class Appended:
    """The ledger that a move was chosen from, and the move, unless there was nothing to change."""

    before: Ledger
    move: Move | None


def check_name(channel: str) -> str:
    """The name of a channel that is to move, if SSM takes it and it cannot be mistaken for a version."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", channel, re.ASCII) or re.fullmatch(VERSION, channel):
        raise BadInput(f"'{channel}' cannot name a channel.", "Use letters, digits and -_. and not a version.")
    return channel


def is_look_alike(channel: str) -> bool:
    """Whether the name reads as `stable` and is not. The first release let such channels be made."""
    return channel != STABLE and stable_policy.reads_as_stable(channel)


def refuse_new_look_alike(current: Ledger, channel: str) -> None:
    """Refuse to start a channel that reads as `stable`. One that exists may have launchers, so it can still move."""
    if is_look_alike(channel) and current.target(channel) is None:
        cause = f"'{channel}' cannot name a channel: it reads as `stable`, but no gate would guard it."
        raise BadInput(cause, "Write `stable`, or choose another name.")


def unguarded(recipe: str, channel: str) -> str:
    """The warning about an existing channel that reads as `stable`."""
    return f"{recipe}:{channel} reads as `stable`, but is another channel, which no gate guards."


def require_ungated(channel: str) -> None:
    """Refuse a channel that only a promotion may move."""
    if check_name(channel) == STABLE:
        raise BadInput("A build cannot move `stable`, which needs a passed gate.", "Name another channel.")


def append(record: Record, recipe: str, channel: str, choose: Callable[[Ledger], Move | None]) -> Appended:
    """Add the move that `choose` makes of the current ledger, once however often the write is retried."""
    attempts: list[Appended] = []

    def change(current: Ledger) -> Ledger:
        stored_ids = {past.id for past in current.channels.get(channel, [])}
        for attempt in attempts:
            if attempt.move and attempt.move.id in stored_ids:
                attempts.append(attempt)  # the write took effect, and its reply was lost
                return current
        chosen = choose(current)
        attempts.append(Appended(current, chosen))
        if chosen is None:
            return current
        current.refuse_condemned(recipe, chosen.version)
        return current.with_move(channel, chosen)

    ledger.update(record, recipe, change)
    return attempts[-1]


def update_pointers(record: Record, image: Image, channel: str, previous: str | None, regions: list[str]) -> MoveResult:
    """Make the parameters follow a move that is in the ledger, and warn of each region that cannot."""
    if is_look_alike(channel):
        progress.warn(unguarded(image.recipe, channel))
    lagging = spread.to_all_regions(record, image.recipe, channel, regions)
    for region, why in lagging.items():
        remedy = f"`bakery publish {image.recipe}:{image.version} --to-region {region}` brings it up to date."
        progress.warn(f"{image.recipe}:{channel} lags in {region}: {why.rstrip('.')}. {remedy}")
    return MoveResult(image, channel, previous, lagging)


def move(record: Record, image: Image, channel: str, action: str, reason: str = "") -> MoveResult:
    """Point any channel but `stable` at the image. Repeating it only makes the parameters agree."""
    require_ungated(channel)

    def choose(current: Ledger) -> Move | None:
        refuse_new_look_alike(current, channel)
        if version_of(current, channel) == image.version:
            return None
        return Move.now(action, image.version, image.ami_id, record.cloud.caller, reason)

    before = append(record, image.recipe, channel, choose).before
    return update_pointers(record, image, channel, version_of(before, channel), before.regions)


def version_of(current: Ledger, channel: str) -> str | None:
    """The version that the channel points at, if it exists."""
    target = current.target(channel)
    return target.version if target else None


def history(record: Record, recipe: str, channel: str | None = None) -> list[ChannelMove]:
    """The moves of one channel of the recipe, or of all, oldest first."""
    current = ledger.read(record, recipe)
    rows = [row for row in current.history() if channel in (None, row.channel)]
    if not rows:
        subject = f"{recipe}:{channel}" if channel else recipe
        ledger.explain_if_lost(record, recipe, f"the history of {subject} is unknown")
        remedy = suggest(channel or "", current.channels) or "`bakery images` lists the recipes that do."
        raise BakeryError(f"{subject} has no history in {record.cloud.region}.", remedy)
    if ledger.is_lost(record, recipe):
        remedy = ledger.how_to_restore(record, recipe)
        progress.warn(f"The ledger of {recipe} is lost, so moves may be missing here. {remedy}")
    return rows
