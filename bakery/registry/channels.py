"""Moving channels: by a build, a promotion or a rollback."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from bakery import tracking
from bakery.aws import lag
from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.registry import images, ledger, pointers, resolve, verdicts
from bakery.registry.images import VERSION, Image
from bakery.registry.ledger import Ledger, Move
from bakery.registry.record import Record

LATEST = "latest"
STABLE = "stable"


@dataclass(frozen=True)
class MoveResult:
    image: Image
    channel: str
    previous: str | None  # the same version if nothing had to change
    lagging: dict[str, str]

    def summary(self) -> Json:
        return self.image.summary() | {"channel": self.channel, "previous": self.previous, "lagging": self.lagging}

    def __str__(self) -> str:
        was = "already" if self.previous == self.image.version else f"was {self.previous or 'unset'}"
        return f"{self.image.recipe}:{self.channel} is {self.image.version} ({self.image.ami_id}; {was})"


class MovedOn(BakeryError):
    pass


def check_name(channel: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", channel, re.ASCII) or re.fullmatch(VERSION, channel):
        raise BadInput(f"'{channel}' cannot name a channel.", "Use letters, digits and -_. and not a version.")
    return channel


def _append(record: Record, recipe: str, channel: str, choose: Callable[[Ledger], Move | None]) -> Ledger:
    """Add the move that `choose` makes of the current ledger, once however often the write is retried."""
    mark = Move("", "", "", "").id

    def change(current: Ledger) -> None:
        if all(move.id != mark for move in current.channels.get(channel, [])) and (move := choose(current)):
            ledger.refuse_condemned(current, recipe, move.version)
            current.channels.setdefault(channel, []).append(replace(move, id=mark))

    return ledger.update(record, recipe, change)


def _spread(record: Record, image: Image, channel: str, previous: str | None, regions: list[str]) -> MoveResult:
    lagging = pointers.spread(record, image.recipe, channel, regions)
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
    """Point the channel at the image. Repeating it only makes the parameters agree."""
    previous: list[str | None] = []

    def choose(current: Ledger) -> Move | None:
        target = current.target(channel)
        previous.append(target.version if target else None)
        same = previous[-1] == image.version
        if automatic and not same and any(past.version == image.version for past in current.channels.get(channel, [])):
            cause = f"{channel} was rolled back or moved on from {image.version}, so it stays where it is."
            raise MovedOn(cause, f"`bakery promote {image.name} {channel}` moves it by hand.")
        return None if same else Move(action, image.version, image.ami_id, record.cloud.caller, reason, forced)

    regions = _append(record, image.recipe, channel, choose).regions
    return _spread(record, image, channel, previous[-1], regions)


def promote(
    record: Record, image: Image, channel: str, reason: str = "", force: bool = False, automatic: bool = False
) -> MoveResult:
    """An `automatic` promotion never returns a channel to a version that it has left."""
    if force and not reason.strip():
        raise BadInput("--force needs --reason, which is recorded.", 'Add --reason "why".')
    forced = False
    if check_name(channel) == STABLE:
        verdict = verdicts.standing(record, image.recipe, image.version)
        forced = verdict is None or verdict["verdict"] != "passed"
        if forced and not force:
            state = f"failed its gate: {' '.join(verdict['reasons'])}" if verdict else "has not passed a gate."
            remedy = f'Run `bakery qualify {image.recipe}:{image.version}`, or pass --force --reason "why".'
            raise BakeryError(f"{image.name} {state}", remedy)
        forced = forced or bool(verdict and verdict["overridden"])
    moved = move(record, image, channel, "promote", reason, forced, automatic)
    _track(record, "promote", moved, reason, forced)
    return moved


def rollback(record: Record, recipe: str, channel: str, reason: str = "") -> MoveResult:
    """Undo the last move that still stands, passing over images that are gone."""
    cloud, before = record.cloud, ledger.read(record, recipe)
    if not (current := before.target(check_name(channel))):
        raise BakeryError(f"{recipe} has no channel '{channel}' in {cloud.region}.", suggest(channel, before.channels))
    existing = _still_there(record, recipe, before, channel)
    *_, last = history = before.channels[channel]
    if last.action == "rollback" and pointers.value(cloud, pointers.parameter(recipe, channel)) != last.ami_id:
        progress.note("Finishing a rollback that was cut short.")
        return _spread(record, existing[last.version], channel, history[-2].version, before.regions)

    def choose(now: Ledger) -> Move:
        # Two people who both mean "undo that" must not go two steps back.
        if now.target(channel) != current:
            raise BakeryError(f"Someone else has just moved {recipe}:{channel}.", f"See `bakery history {recipe}`.")
        if not (earlier := now.previous(channel, existing.__contains__)):
            raise BakeryError(f"{recipe}:{channel} has no earlier image to return to.", "Promote the one you want.")
        return Move("rollback", earlier.version, earlier.ami_id, cloud.caller, reason)

    after = _append(record, recipe, channel, choose)
    version = after.channels[channel][len(history)].version
    moved = _spread(record, existing[version], channel, current.version, after.regions)
    _track(record, "rollback", moved, reason)
    return moved


def _still_there(record: Record, recipe: str, book: Ledger, channel: str) -> dict[str, Image]:
    """Images by version. A rollback passes over one that is gone, so one listing without it is not enough."""
    existing = {image.version: image for image in resolve.current_images(record, recipe)}
    nearest = book.previous(channel, lambda version: True)
    if nearest and nearest.version not in existing:
        for _ in lag.looks(record.cloud):
            existing |= {image.version: image for image in images.ready(record.cloud, recipe)}
    return existing


def history(record: Record, recipe: str, channel: str | None = None) -> list[Json]:
    """Oldest first."""
    channels = ledger.read(record, recipe).channels
    if not channels or (channel and channel not in channels):
        cause = f"{recipe}{f':{channel}' if channel else ''} has no history in {record.cloud.region}."
        raise BakeryError(cause, suggest(channel or "", channels) or "`bakery images` lists the recipes that do.")
    rows = [
        {"channel": name, **asdict(m)} for name, moves in channels.items() if channel in (None, name) for m in moves
    ]
    return sorted(rows, key=lambda row: row["when"])


def _track(record: Record, action: str, moved: MoveResult, reason: str, forced: bool = False) -> None:
    if moved.previous != moved.image.version:
        config = moved.summary() | {"who": record.cloud.caller, "reason": reason, "forced": forced}
        name = f"{action} {moved.image.recipe}:{moved.channel}"
        tracking.record(record.cloud.settings, tracking.Run(action, name, moved.image.recipe, config))


def set_pin(record: Record, image: Image, pinned: bool, reason: str = "") -> None:
    def change(current: Ledger) -> None:
        if pinned:
            ledger.refuse_condemned(current, image.recipe, image.version)
            current.pinned[image.version] = {"who": record.cloud.caller, "reason": reason}
        else:
            current.pinned.pop(image.version, None)

    ledger.update(record, image.recipe, change)
