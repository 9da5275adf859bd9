"""`promote` and `rollback`: read the facts, ask `stable_policy` inside the ledger's conditional write, and act."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from bakery import aws, tracking
from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.recipe.model import Recipe
from bakery.registry import channels, gates, ledger, pointers, resolve, screener, stable_policy
from bakery.registry.channels import MoveResult
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger, Move
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.screener import ScanFunction
from bakery.registry.stable_policy import Candidate, Decision, Evidence, Run
from bakery.registry.way_back import WayBack


class Yielded(BakeryError):
    """An automatic promotion left `stable` to somebody else's choice."""


def promote(
    record: Record, image: Image, channel: str, reason: str = "", force: bool = False, scan: ScanFunction | None = None
) -> MoveResult:
    """Point the channel at the image, because a person asks for that. A recipe's `scan` needs `scan`, or `force`."""
    if force and not reason.strip():
        raise BadInput("--force needs --reason, which is recorded.", 'Add --reason "why".')
    if channel != STABLE:
        moved = channels.move(record, image, channel, "promote", reason)
        _track(record, "promote", moved, reason)
        return moved

    with suppress(*aws.FAILURES):  # `decide` reports a broken recipe
        rule_now = screener.rule_of(record, image, gates.recipe_at_hand(image.recipe))
        screener.warn_of_a_dropped_rule(record, image, rule_now)

    def decide(current: Ledger) -> Decision:
        try:
            recipe = gates.recipe_at_hand(image.recipe)
            candidate = gates.candidate(record, image, recipe)
            rule = screener.rule_of(record, image, recipe)
        except aws.FAILURES as error:  # a broken recipe or verdict must not block the way out of an outage
            return stable_policy.decide_promotion(gates.unreadable(image, error), current, force)
        stable = channels.version_of(current, STABLE)
        if force or scan is None:  # nor must the download of a database
            candidate = screener.with_rule(candidate, rule, stable)
        else:
            candidate = screener.screened(record, candidate, rule, stable, scan)
        return stable_policy.decide_promotion(candidate, current, force)

    return _promote_to_stable(record, image, reason, decide)


def refuse_resumed(image: Image) -> None:
    """Raise before a gate is paid for, if no verdict could make the image `stable`."""
    if image.resumed:
        candidate = Candidate(image.recipe, image.version, resumed=True)
        decision = stable_policy.decide_promotion(candidate, Ledger.empty())
        raise BakeryError(decision.cause, decision.remedy)


def begin_run(record: Record, recipe: str) -> Run:
    """Note where `stable` is, before the work whose result may be promoted."""
    return Run(tuple(ledger.read(record, recipe).channels.get(STABLE, ())))


def promote_automatically(
    record: Record, image: Image, recipe: Recipe | None, run: Run, reason: str, scan: ScanFunction
) -> MoveResult:
    """Make the image `stable` at the end of a run, or raise `Yielded`. `recipe` is the one that has its gate."""

    def decide(current: Ledger) -> Decision:
        parameter = pointers.value(record.cloud, pointers.parameter(image.recipe, STABLE))
        other_image = None if parameter == image.ami_id else parameter
        evidence = Evidence(other_image, ledger.is_lost(record, image.recipe))
        rule = screener.rule_of(record, image, recipe)
        stable = channels.version_of(current, STABLE)
        candidate = screener.screened(record, gates.candidate(record, image, recipe), rule, stable, scan)
        return stable_policy.decide_automatic(candidate, current, run, evidence)

    return _promote_to_stable(record, image, reason, decide)


def _promote_to_stable(record: Record, image: Image, reason: str, decide: Callable[[Ledger], Decision]) -> MoveResult:
    warning: str | None = None

    def choose(current: Ledger) -> Move | None:
        nonlocal warning
        decision = decide(current)
        warning = decision.warning
        if decision.outcome == "yield":
            raise Yielded(decision.cause, decision.remedy)
        if decision.outcome == "refuse":
            raise BakeryError(decision.cause, decision.remedy)
        if channels.version_of(current, STABLE) == image.version:
            return None
        current.refuse_condemned(image.recipe, image.version)
        resolve.resolve(record.cloud, image.ami_id)  # raises if it has gone since the command began
        return Move.now("promote", image.version, image.ami_id, record.cloud.caller, reason, decision.forced)

    appended = channels.append(record, image.recipe, STABLE, choose)
    if warning:
        progress.warn(warning)
    before = appended.before
    moved = channels.update_pointers(record, image, STABLE, channels.version_of(before, STABLE), before.regions)
    if appended.move:
        _track(record, "promote", moved, reason, appended.move.forced)
        _warn_of_a_late_failure(image, decide, before)
    return moved


def _warn_of_a_late_failure(image: Image, decide: Callable[[Ledger], Decision], before: Ledger) -> None:
    """The conditional write covers the ledger and not the verdicts, so one may have come between the two."""
    with suppress(*aws.FAILURES):  # the move is made
        decision = decide(before)
        if decision.outcome == "refuse":
            progress.warn(f"A verdict came while {STABLE} was moving: {decision.cause} {how_to_take_off(image)}")


def how_to_take_off(image: Image) -> str:
    """The remedy for a `stable` that has failed its gate."""
    return f"`bakery rollback {image.recipe} {STABLE}` takes it off."


def rollback(record: Record, recipe: str, channel: str, reason: str = "") -> MoveResult:
    """Undo the channel's last move that still stands, passing over images that are gone or have failed their gate."""
    cloud = record.cloud
    before = ledger.read(record, recipe)
    current = before.target(channels.check_name(channel))
    if current is None:
        ledger.explain_if_lost(record, recipe, f"the moves of '{channel}' are unknown")
        raise BakeryError(f"{recipe} has no channel '{channel}' in {cloud.region}.", suggest(channel, before.channels))
    way_back = WayBack(record, recipe, channel)
    moves = before.channels[channel]
    if moves[-1].action == "rollback" and pointers.value(cloud, pointers.parameter(recipe, channel)) != current.ami_id:
        why_not = way_back.obstacle(before, current.version)
        if why_not is None:
            progress.note("Finishing a rollback that was cut short.")
            image = way_back.image(current.version)
            return channels.update_pointers(record, image, channel, moves[-2].version, before.regions)
        progress.note(f"The last rollback, to {current.version}, cannot be finished: {why_not}")

    passed_over: Mapping[str, str] = {}

    def choose(now: Ledger) -> Move:
        nonlocal passed_over
        # Two people who both mean "undo that" must not go two steps back.
        if now.target(channel) != current:
            raise BakeryError(f"Someone else has just moved {recipe}:{channel}.", f"See `bakery history {recipe}`.")
        decision = way_back.decide(now)
        passed_over = decision.passed_over
        if decision.target is None:
            ledger.explain_if_lost(record, recipe, f"no earlier image of '{channel}' is known")
            cause = f"{recipe}:{channel} has no earlier image to return to."
            details = "\n".join(channels.passed_over_lines(passed_over))
            raise BakeryError(cause, _promote_instead(recipe, channel), details)
        return Move.now("rollback", decision.target.version, decision.target.ami_id, cloud.caller, reason)

    appended = channels.append(record, recipe, channel, choose)
    assert appended.move
    image = way_back.image(appended.move.version)
    moved = channels.update_pointers(record, image, channel, current.version, appended.before.regions)
    moved = replace(moved, passed_over=passed_over)
    _track(record, "rollback", moved, reason)
    return moved


def _promote_instead(recipe: str, channel: str) -> str:
    remedy = f"Promote the one you want: `bakery promote {recipe}:VERSION {channel}`."
    if channel == STABLE:
        remedy += ' In an outage, --force --reason "why" does without its gate.'
    return remedy


def _track(record: Record, action: str, moved: MoveResult, reason: str, forced: bool = False) -> None:
    if not moved.changed:
        return
    config = moved.summary() | {"who": record.cloud.caller, "reason": reason, "forced": forced}
    name = f"{action} {moved.image.recipe}:{moved.channel}"
    tracking.record(record.cloud.settings, tracking.Run(action, name, moved.image.recipe, config))
