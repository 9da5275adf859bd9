"""`promote` and `rollback`: which image a channel may go to. `stable` needs a passed gate."""

from bakery import tracking
from bakery.aws import lag
from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.registry import channels, fresh, ledger, listing, pointers, verdicts
from bakery.registry.channels import MoveResult
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger, Move
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record


def promote(
    record: Record, image: Image, channel: str, reason: str = "", force: bool = False, automatic: bool = False
) -> MoveResult:
    """Point the channel at the image. An `automatic` promotion never returns it to a version that it has left."""
    if force and not reason.strip():
        raise BadInput("--force needs --reason, which is recorded.", 'Add --reason "why".')
    channels.check_name(channel)
    forced = False
    if channel == STABLE:
        forced = _counts_as_forced(record, image, force)
    moved = channels.move(record, image, channel, "promote", reason, forced, automatic)
    _track(record, "promote", moved, reason, forced)
    return moved


def _counts_as_forced(record: Record, image: Image, force: bool) -> bool:
    """Whether the image goes to `stable` without a pass of its own gate. Without `force` it needs some pass."""
    try:
        verdict = _require_pass(record, image)
    except BakeryError:  # also if the verdicts are damaged, which must not block the way out of an outage
        if force:
            return True
        raise
    return verdict.overridden


def _require_pass(record: Record, image: Image) -> verdicts.Verdict:
    verdict = verdicts.standing(verdicts.read(record, image.recipe, image.version))
    remedy = f'Run `bakery qualify {image.recipe}:{image.version}`, or pass --force --reason "why".'
    if verdict is None:
        raise BakeryError(f"{image.name} has not passed a gate.", remedy)
    if not verdict.passed:
        raise BakeryError(f"{image.name} failed its gate: {' '.join(verdict.reasons)}", remedy)
    return verdict


def rollback(record: Record, recipe: str, channel: str, reason: str = "") -> MoveResult:
    """Undo the channel's last move that still stands, passing over images that are gone."""
    cloud = record.cloud
    before = ledger.read(record, recipe)
    current = before.target(channels.check_name(channel))
    if current is None:
        raise BakeryError(f"{recipe} has no channel '{channel}' in {cloud.region}.", suggest(channel, before.channels))
    existing = _existing_images(record, recipe, before, channel)
    moves = before.channels[channel]
    last = moves[-1]
    if last.action == "rollback" and pointers.value(cloud, pointers.parameter(recipe, channel)) != last.ami_id:
        progress.note("Finishing a rollback that was cut short.")
        return channels.update_pointers(record, existing[last.version], channel, moves[-2].version, before.regions)

    def choose(now: Ledger) -> Move:
        # Two people who both mean "undo that" must not go two steps back.
        if now.target(channel) != current:
            raise BakeryError(f"Someone else has just moved {recipe}:{channel}.", f"See `bakery history {recipe}`.")
        earlier = now.previous(channel, existing)
        if earlier is None:
            raise BakeryError(f"{recipe}:{channel} has no earlier image to return to.", "Promote the one you want.")
        return Move.now("rollback", earlier.version, earlier.ami_id, cloud.caller, reason)

    after = channels.append(record, recipe, channel, choose)
    ours = after.channels[channel][len(moves)]
    moved = channels.update_pointers(record, existing[ours.version], channel, current.version, after.regions)
    _track(record, "rollback", moved, reason)
    return moved


def _existing_images(record: Record, recipe: str, before: Ledger, channel: str) -> dict[str, Image]:
    """The recipe's images by version. A rollback passes over one that is gone, so one listing is not enough."""
    existing = {image.version: image for image in fresh.images_of(record, recipe)}
    nearest = before.previous(channel)
    if nearest and nearest.version not in existing:
        for _ in lag.looks(record.cloud):
            existing |= {image.version: image for image in listing.ready(record.cloud, recipe)}
    return existing


def _track(record: Record, action: str, moved: MoveResult, reason: str, forced: bool = False) -> None:
    if not moved.changed:
        return
    config = moved.summary() | {"who": record.cloud.caller, "reason": reason, "forced": forced}
    name = f"{action} {moved.image.recipe}:{moved.channel}"
    tracking.record(record.cloud.settings, tracking.Run(action, name, moved.image.recipe, config))
