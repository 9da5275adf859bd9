"""The course of a bisection: the two ends, the versions between them, and then the first bad one's changes."""

from dataclasses import dataclass, field

from bakery.bake import mixes
from bakery.core import progress
from bakery.core.errors import BakeryError, NoCapacity
from bakery.registry.bisections import Outcome
from bakery.registry.images import Image
from bakery.release.bisect import causes, halving
from bakery.release.bisect.causes import Cause, Mix
from bakery.release.bisect.plan import Plan
from bakery.release.bisect.trials import Trials


class WrongEnd(BakeryError):
    """GOOD is not good here, or BAD is not bad, so there is nothing to search for."""


@dataclass(frozen=True)
class Answer:
    """How far the trials have narrowed it down."""

    last_good: Image
    suspects: list[Image]  # all but the last were skipped
    cause: Cause
    changes: list[mixes.Change] = field(default_factory=list)


def run(plan: Plan, trials: Trials) -> Answer:
    """Search until the answer rests on no trial that the nodes may have spoilt."""
    while True:
        _verify_ends(plan, trials)
        last_good, *suspects = halving.narrow(plan.span.images, lambda image: trials.of_version(image).outcome)
        # Nodes that are about to be ended cannot be tested later.
        if plan.request.release_nodes and not trials.is_confirmed():
            continue
        answer = _explain(plan, trials, last_good, suspects)
        if trials.is_confirmed():
            return answer


def _verify_ends(plan: Plan, trials: Trials) -> None:
    good = trials.of_version(plan.span.good)
    if good.outcome == "bad":
        cause = f"GOOD, {plan.span.good.name}, is not good on these nodes. {good.detail}"
        raise WrongEnd(cause, "Check the command or the gate, or give an older version as GOOD.")
    if good.outcome == "skip":
        raise _cannot_tell("GOOD", plan.span.good, good.detail)
    bad = trials.of_version(plan.span.bad)
    if bad.outcome == "good":
        cause = f"BAD, {plan.span.bad.name}, is not bad on these nodes. {bad.detail}"
        raise WrongEnd(cause, "Its failure may have been a node's, or may need other nodes, another gate or command.")
    if bad.outcome == "skip":
        raise _cannot_tell("BAD", plan.span.bad, bad.detail)


def _cannot_tell(which: str, image: Image, detail: str) -> WrongEnd:
    error = WrongEnd(f"The trial of {which}, {image.name}, cannot tell. {detail}", "Both ends need a clear result.")
    error.exit_code = NoCapacity.exit_code
    return error


def _explain(plan: Plan, trials: Trials, last_good: Image, suspects: list[Image]) -> Answer:
    """Find which of the first bad version's changes matter, if there is one such version."""
    if len(suspects) > 1:
        return Answer(last_good, suspects, Cause("unknown"))
    [first_bad] = suspects
    mixer = plan.mixers[first_bad]
    if isinstance(mixer, mixes.CannotMix):
        return Answer(last_good, suspects, Cause("unknown", notes=[f"{mixer.message} {mixer.remedy}".strip()]))
    names = [change.name for change in mixer.changes]
    progress.note(f"{first_bad.version} looks like the first bad version. Its changes: {', '.join(names) or 'none'}.")

    def obstacle(mix: Mix) -> str | None:
        found = mixer.obstacle(mix)
        return found.reason if found else None

    def trial(mix: Mix) -> tuple[Outcome, str]:
        step = trials.of_mix(mixer, last_good, mix)
        return step.outcome, step.detail

    return Answer(last_good, suspects, causes.find(names, obstacle, trial), mixer.changes)
