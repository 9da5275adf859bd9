"""`bakery restore-ledger`: bringing back a lost or damaged ledger, or going on without it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bakery import aws
from bakery.aws import lag
from bakery.core import progress
from bakery.core.errors import BakeryError, Damaged
from bakery.core.files import Json
from bakery.registry import health, ledger, listing, pointers, resolve, witness
from bakery.registry.ledger import Ledger, Move
from bakery.registry.record import Record, ledger_key
from bakery.registry.witness import Witness

_RECOVERED = "Recovered after the ledger was lost"


@dataclass(frozen=True)
class Recovery:
    """What became of a recipe's ledger, and what it holds now."""

    recipe: str
    outcome: str  # whole, restored or started over
    ledger: Ledger

    def summary(self) -> Json:
        channels = {channel: move.version for channel, move in self.ledger.targets().items()}
        pinned = sorted(self.ledger.protected)
        return {"recipe": self.recipe, "outcome": self.outcome, "channels": channels, "pinned": pinned}

    def __str__(self) -> str:
        lines = [f"The ledger of {self.recipe} is {self.outcome}."]
        lines += [f"  {channel} is {move.version}" for channel, move in self.ledger.targets().items()]
        lines += [f"  {version} is pinned" for version in sorted(self.ledger.protected)]
        if self.outcome == "started over":
            lines.append("Pin every other image that must stay, such as the one to roll back to, before you prune.")
        return "\n".join(lines)


def restore(record: Record, recipe: str, start_over: bool = False) -> Recovery:
    """Restore the newest whole version of the ledger, with the moves and pins that were made since it was lost.

    With `start_over`, a ledger of which no such version is left is made anew from the channels' parameters.
    """
    recovery = _restore(record, recipe, start_over)
    with suppress(*aws.FAILURES):  # the ledger is restored, and `doctor` can look again
        # No parameter is written: only a person knows whether it or the ledger is right.
        for fault in health.of_channels(record, recipe):
            progress.warn(f"{fault.message} {fault.remedy}")
    return recovery


def _restore(record: Record, recipe: str, start_over: bool) -> Recovery:
    current = _readable(record, recipe)
    seen = _witness(record, recipe, current)
    if current is not None and seen.loss is None:
        _store_witness(record, recipe, seen)
        return Recovery(recipe, "whole", current)
    if seen.loss is None and record.text(ledger_key(recipe)) is None:
        if not listing.ready(record.cloud, recipe):
            raise resolve.not_found(record.cloud, recipe, "")
        _store_witness(record, recipe, seen)
        return Recovery(recipe, "whole", Ledger.empty())

    outcome = "restored"
    earlier = _newest_whole_version(record, recipe, seen, start_over)
    if earlier is None:
        if not start_over:
            cause = f"{record.bucket} has kept no whole version of {ledger_key(recipe)}."
            raise BakeryError(cause, _without_a_version(recipe))
        outcome = "started over"
        earlier = _from_what_is_left(record, recipe, seen, current or Ledger.empty())

    record.ensure()  # from now on it keeps versions, also of the document that is replaced here
    restored = record.repair(ledger_key(recipe), partial(_continued, record, recipe, earlier))
    _store_witness(record, recipe, seen)
    return Recovery(recipe, outcome, ledger.parse(record, recipe, restored))


def joined(earlier: Ledger, later: Ledger) -> Ledger:
    """The earlier ledger, continued with all that only the later one has."""
    result = earlier.with_regions(later.regions).with_condemned(later.condemned)
    for channel, moves in later.channels.items():
        known = {move.id for move in earlier.channels.get(channel, [])}
        for move in moves:
            if move.id not in known:
                result = result.with_move(channel, _continuing(result, channel, move))
    return result.model_copy(update={"protected": earlier.protected | later.protected})


def _continuing(current: Ledger, channel: str, move: Move) -> Move:
    """The move as this history can take it: a rollback needs an earlier move to its version."""
    if move.action == "rollback" and all(past.version != move.version for past in current.stack(channel)[:-1]):
        return move.model_copy(update={"action": "promote"})
    return move


def _continued(record: Record, recipe: str, earlier: Ledger, data: Json | None) -> Json:
    later = Ledger.empty()
    with suppress(BakeryError):  # a damaged one adds nothing
        later = ledger.parse(record, recipe, data)
    return joined(earlier, later).plain()


def _readable(record: Record, recipe: str) -> Ledger | None:
    """The stored ledger, or None if it is gone or damaged."""
    try:
        return ledger.stored(record, recipe)
    except Damaged:
        return None


def _witness(record: Record, recipe: str, current: Ledger | None) -> Witness:
    """The witness once it has seen the ledger. A damaged one counts as none."""
    try:
        return witness.compare(record, recipe, witness.read(record, recipe), lambda: current)[0]
    except Damaged:
        return witness.compare(record, recipe, None, lambda: current)[0]


def _store_witness(record: Record, recipe: str, seen: Witness) -> None:
    """Make the witness take the stored ledger for whole."""
    if record.text(witness.key(recipe)) is None and seen == Witness.blank():
        return
    record.repair(witness.key(recipe), lambda _: seen.accepting(ledger.read(record, recipe)).plain())


def _newest_whole_version(record: Record, recipe: str, seen: Witness, start_over: bool) -> Ledger | None:
    key = ledger_key(recipe)
    try:
        for body in record.versions(key):
            with suppress(BakeryError):  # a damaged version is passed over
                candidate = ledger.parse(record, recipe, record.decode(key, body))
                if seen.recognises(candidate):
                    return candidate
    except aws.ClientError as error:
        if aws.code(error) not in aws.DENIED:
            raise
        if not start_over:
            remedy = "Grant s3:ListBucketVersions and s3:GetObjectVersion, as today's aws/account.yaml does."
            raise BakeryError(f"The caller may not read the earlier versions of {record.url(key)}.", remedy) from error
    return None


def _without_a_version(recipe: str) -> str:
    return (
        f"Put a backup there, and run this again. Or run `bakery restore-ledger {recipe} --start-over`, which takes "
        "each channel's image from its parameter. The history is then lost, and with it what a rollback returns to."
    )


def _from_what_is_left(record: Record, recipe: str, seen: Witness, current: Ledger) -> Ledger:
    """A ledger with the pins that the witness knows, and the channels and regions that SSM knows."""
    cloud = record.cloud
    rebuilt = Ledger.empty().with_regions(set(pointers.regions(cloud, recipe)) - {cloud.region})
    for version in seen.pins:
        rebuilt = rebuilt.with_protection(version, cloud.caller, _RECOVERED)
    for (_, channel), ami_id in pointers.listed(cloud, recipe).items():
        if channel in current.channels:
            continue
        image = lag.until(cloud, partial(listing.by_id, cloud, ami_id), expected=False)
        if image and image.recipe == recipe and image.home == cloud.region:
            forced = channel == pointers.STABLE  # nothing shows that it got there through its gate
            rebuilt = rebuilt.with_move(
                channel, Move.now("promote", image.version, ami_id, cloud.caller, _RECOVERED, forced)
            )
    return rebuilt
