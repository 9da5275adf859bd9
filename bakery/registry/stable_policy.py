"""What may become `stable`. Every command that moves a channel asks here.

These functions decide from frozen facts alone: they call no cloud and read no file or clock.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bakery.recipe.gate import DEFAULT_NAME, Gate
from bakery.registry import scans
from bakery.registry.images import order
from bakery.registry.ledger import Ledger, Move
from bakery.registry.pointers import STABLE
from bakery.registry.screenings import Screening
from bakery.registry.verdicts import Verdict, standing

# Matched against a name without its punctuation.
_READS_AS_STABLE = re.compile(r"[s5][t7][a4][b8][l1i][e3]", re.IGNORECASE)


@dataclass(frozen=True)
class Candidate:
    """An image, with what gates and a scan have found about it."""

    recipe: str
    version: str
    verdicts: Sequence[Verdict] = ()  # oldest first
    gates: Mapping[str, Gate] = field(default_factory=dict)  # the recipe's own, with their instance types filled in
    unreadable: str | None = None  # why its verdicts or its gates are not known
    resumed: bool = False
    needs_screening: bool = False  # its recipe's `scan` can block it
    screening: Screening | None = None  # against what `stable` is now

    @property
    def name(self) -> str:
        return f"{self.recipe}-{self.version}"

    @property
    def gate_names(self) -> list[str]:
        """The gates that it needs a pass of. A recipe that has none needs one of whatever --set makes up."""
        return list(self.gates) or [DEFAULT_NAME]

    def verdict_for(self, name: str) -> Verdict | None:
        """The verdict that counts for one of those gates."""
        return verdict_of(self.gates.get(name), self.verdicts)

    def newest_under(self, name: str) -> Verdict | None:
        """The newest pass or failure of any form that one of those gates has had. A lone gate may have been any."""
        if len(self.gates) < 2:
            return standing(self.verdicts)
        return standing(_under_name(name, self.verdicts))


@dataclass(frozen=True)
class Run:
    """A nightly run or a `qualify --promote`. Nobody looks at `stable` in the moment in which these move it."""

    moves_at_start: Sequence[Move]  # those of `stable`
    changed_gates: Mapping[str, Gate] = field(default_factory=dict)  # what --set made of the recipe's, by name
    passed_gates: Collection[str] | None = None  # the names of those that it ran or reused; None means all


@dataclass(frozen=True)
class Evidence:
    """What shows, from outside the ledger, that it may not have the last word on `stable`."""

    other_image: str | None = None  # the AMI that launchers read, unless that is none or the candidate
    ledger_is_lost: bool = False


@dataclass(frozen=True)
class Decision:
    """The answer to a promotion. To `yield` is no error: the image is fit, but somebody else's choice comes first."""

    outcome: Literal["allow", "yield", "refuse"]
    forced: bool = False  # it is allowed without a plain pass of each of the recipe's own gates, and of its `scan`
    cause: str = ""
    remedy: str = ""
    warning: str | None = None  # for the person who promotes


@dataclass(frozen=True)
class Rollback:
    """Where a rollback goes, if anywhere, and why it passes over each version on the way."""

    target: Move | None
    passed_over: Mapping[str, str]


def reads_as_stable(channel: str) -> bool:
    """Whether the name is `stable`, or one that a reader could take for it, such as `Stable` or `stab1e`."""
    return bool(_READS_AS_STABLE.fullmatch(re.sub(r"[-_.]", "", channel)))


def verdict_of(gate: Gate | None, verdicts: Sequence[Verdict]) -> Verdict | None:
    """The verdict that counts for a gate: the newest that this very gate passed or failed.

    A failure whose gate cannot be read may be this one's, so it counts too. A recipe without a gate has only what
    --set has made up, and there the newest of those counts.
    """
    counting = []
    for verdict in verdicts:
        giver = verdict.given_by()
        if giver is None:
            counts = verdict.failed
        elif gate is None:
            counts = verdict.overridden
        else:
            counts = giver.is_same_gate(gate)
        if counts:
            counting.append(verdict)
    return standing(counting)


def _under_name(name: str, verdicts: Sequence[Verdict]) -> list[Verdict]:
    return [verdict for verdict in verdicts if (verdict.gate_name or DEFAULT_NAME) == name]


def reusable_verdict(candidate: Candidate, name: str) -> Verdict | None:
    """The verdict that saves running one of the recipe's gates again. One that was reached under --set never does."""
    verdict = candidate.verdict_for(name)
    if verdict is None or verdict.overridden or verdict.given_by() is None:
        return None
    return verdict


def doubt_about_a_pass(candidate: Candidate) -> str | None:
    """A warning if a pass that counts has been followed by a failure of another gate, which may be a newer one."""
    own = [candidate.verdict_for(name) for name in candidate.gate_names]
    if not all(verdict and verdict.passed for verdict in own):
        return None
    for newest in (standing(candidate.verdicts), *map(candidate.newest_under, candidate.gate_names)):
        if newest and newest.failed:
            return (
                f"{candidate.name} passed this gate, but its newest verdict, of another gate at {newest.when}, "
                f"is a failure: {' '.join(newest.explanation)}"
            )
    return None


def decide_scan(candidate: Candidate) -> Decision:
    """Whether the recipe's `scan` lets the image become `stable`. This can be asked before any gate is paid for."""
    if not candidate.needs_screening:
        return Decision("allow")
    screening = candidate.screening
    if screening is None:
        return _refusal(candidate, f"has not been scanned against {STABLE}, as its recipe's `scan` demands.")
    if not screening.blocking:
        return Decision("allow")

    which = "new, fixable findings" if screening.against else f"fixable findings, all new as there is no {STABLE} yet"
    cause = f"{candidate.name} is blocked by its scan, which shows {which}: {scans.listed(screening.blocking)}."
    for advisory, day in {each.id: each.waived_until for each in screening.blocking if each.waived_until}.items():
        cause += f" The waiver of {advisory} expired after {day}."
    against = f" --against {STABLE}" if screening.against else ""
    remedy = (
        "Bake again with the fixes, or add each to `scan.waive` in the recipe, with an id, a reason and `until`. "
        f"See `bakery scan {candidate.recipe}:{candidate.version}{against}` and `bakery docs scanning`."
    )
    return Decision("refuse", cause=cause, remedy=remedy)


def _by_scan_and_verdicts(candidate: Candidate) -> Decision:
    """The scan's remedy comes first, since no gate runs until that is followed."""
    by_scan = decide_scan(candidate)
    by_verdicts = _by_verdicts(candidate, changed_gates={})
    if by_scan.outcome == "allow":
        return by_verdicts
    return replace(by_scan, cause=f"{by_scan.cause} {by_verdicts.cause}".strip())


def decide_promotion(candidate: Candidate, ledger: Ledger, force: bool = False) -> Decision:
    """Whether `bakery promote` may make the image `stable`. If it is already, that only mends the parameters."""
    decision = _by_scan_and_verdicts(candidate)
    if decision.outcome == "allow":
        warnings = [doubt_about_a_pass(candidate), *(candidate.screening.notes if candidate.screening else ())]
        return replace(decision, warning="\n".join(filter(None, warnings)) or None)
    if force:
        return Decision("allow", forced=True)
    target = ledger.target(STABLE)
    if target and target.version == candidate.version:
        warning = f"The ledger has this image on {STABLE} already, so only its parameters are written. {decision.cause}"
        return Decision("allow", warning=warning)
    return decision


def decide_automatic(candidate: Candidate, ledger: Ledger, run: Run, evidence: Evidence) -> Decision:
    """Whether a run may make the image `stable`."""
    decision = _by_verdicts(candidate, run.changed_gates)
    if decision.outcome == "refuse":
        return _waiting_for_other_gates(candidate, run) or decision
    why = _reason_to_yield(candidate.version, ledger, run, evidence)
    if why is None:
        by_scan = decide_scan(candidate)
        return by_scan if by_scan.outcome == "refuse" else decision
    cause = f"{candidate.name} is not promoted: {why}, so it stays where it is."
    remedy = f"`bakery promote {candidate.name} {STABLE}` moves it by hand."
    if evidence.ledger_is_lost:
        remedy = f"`bakery restore-ledger {candidate.recipe}` restores the lost ledger. {remedy}"
    return Decision("yield", cause=cause, remedy=remedy)


def _waiting_for_other_gates(candidate: Candidate, run: Run) -> Decision | None:
    """A run that was asked for only some of the gates has done its work, if the others have not failed."""
    if run.passed_gates is None or candidate.resumed or candidate.unreadable:
        return None
    decisions = {name: _by_one_gate(candidate, name, run.changed_gates.get(name)) for name in candidate.gates}
    lacking = [name for name, decision in decisions.items() if decision.outcome == "refuse"]
    if not lacking or any(name in run.passed_gates or candidate.verdict_for(name) for name in lacking):
        return None
    cause = f"{candidate.name} is not promoted: {STABLE} also needs a pass of {', '.join(lacking)}."
    remedy = f"Run `bakery qualify {candidate.recipe}:{candidate.version} --if-needed --promote`."
    return Decision("yield", cause=cause, remedy=remedy)


def _reason_to_yield(version: str, ledger: Ledger, run: Run, evidence: Evidence) -> str | None:
    target = ledger.target(STABLE)
    moves = ledger.channels.get(STABLE, [])
    # After a move that was cut short, the parameter still names an image that `stable` had. That is no reason.
    if evidence.other_image and all(move.ami_id != evidence.other_image for move in moves):
        return f"stable's parameter names {evidence.other_image}, and the ledger knows nothing of a move to that image"
    if evidence.ledger_is_lost or (run.moves_at_start and not moves):
        return "the ledger of stable's moves is lost"
    if target is None or target.version == version:
        return None
    if [move.id for move in moves] != [move.id for move in run.moves_at_start]:
        how = "rolled back" if moves[-1].action == "rollback" else "moved"
        return f"stable was {how} to {target.version} by {moves[-1].who} since this run began"
    if any(move.version == version for move in moves):
        return f"stable was rolled back or moved on from it, to {target.version}"
    if order(target.version) > order(version):
        return f"stable is {target.version}, which is newer"
    return None


def _by_verdicts(candidate: Candidate, changed_gates: Mapping[str, Gate]) -> Decision:
    if candidate.resumed:
        # No gate can show that the recipe still gives this image, and the next release will be baked from the recipe.
        cause = f"{candidate.name} is a resumed image, so it may hold what no bake of its recipe would."
        remedy = f"Run `bakery build {candidate.recipe}` and qualify that image, or use `promote --force`."
        return Decision("refuse", cause=cause, remedy=remedy)
    if candidate.unreadable:
        return Decision("refuse", cause=candidate.unreadable, remedy='--force --reason "why" promotes it regardless.')
    decisions = [_by_one_gate(candidate, name, changed_gates.get(name)) for name in candidate.gate_names]
    refusals = [decision for decision in decisions if decision.outcome == "refuse"]
    if refusals:
        return replace(refusals[0], cause=" ".join(dict.fromkeys(refusal.cause for refusal in refusals)))
    return Decision("allow", forced=any(decision.forced for decision in decisions))


def _by_one_gate(candidate: Candidate, name: str, changed_gate: Gate | None) -> Decision:
    own = candidate.verdict_for(name)
    if own and own.failed and own.given_by() is None:
        return _refusal(candidate, f"failed a gate whose stored options are damaged or unknown, at {own.when}.")
    if own and own.failed:
        return _refusal(candidate, f"failed {_its_gate(candidate, name)}: {' '.join(own.explanation)}")
    if own:
        return Decision("allow", forced=own.overridden)
    if changed_gate:
        changed = verdict_of(changed_gate, candidate.verdicts)
        if changed and changed.passed:
            return Decision("allow", forced=True)
    return _refusal(candidate, _lack_of_a_pass(candidate, name))


def _its_gate(candidate: Candidate, name: str) -> str:
    return "its gate" if candidate.gate_names == [DEFAULT_NAME] else f"its gate {name}"


def _lack_of_a_pass(candidate: Candidate, name: str) -> str:
    lack = "has not passed a gate" if candidate.gate_names == [DEFAULT_NAME] else f"has not passed its gate {name}"
    other = candidate.newest_under(name)
    if other is None:
        return f"{lack}."
    if other.failed:
        return f"{lack} as the recipe has it now, and failed its gate before: {' '.join(other.explanation)}"
    earlier_gate = other.given_by()
    if name not in candidate.gates or earlier_gate is None:
        return f"{lack} that its recipe has now."
    changes = ", ".join(candidate.gates[name].changes_since(earlier_gate))
    return f"{lack} as the recipe has it now, only another one ({changes})."


def _refusal(candidate: Candidate, predicate: str) -> Decision:
    remedy = f'Run `bakery qualify {candidate.recipe}:{candidate.version}`, or pass --force --reason "why".'
    return Decision("refuse", cause=f"{candidate.name} {predicate}", remedy=remedy)


def open_failure(candidate: Candidate) -> Verdict | None:
    """The failure that keeps a rollback from an image.

    Each of the recipe's gates decides, as for a promotion. If one has given no verdict, the newest under its name
    does, or else the newest of all: a rollback needs no pass, but must not choose an image of which the last that is
    known is a failure.
    """
    for name in candidate.gate_names:
        verdict = candidate.verdict_for(name) or candidate.newest_under(name) or standing(candidate.verdicts)
        if verdict and verdict.failed:
            return verdict
    return None


def decide_rollback(
    ledger: Ledger, channel: str, existing: Mapping[str, Candidate], being_pruned: Collection[str] = ()
) -> Rollback:
    """Undo the channel's last move that still stands. `existing` has the images that are not gone, by version."""
    stack = ledger.stack(channel)
    passed_over: dict[str, str] = {}
    for move in reversed(stack):
        if move.version == stack[-1].version:
            continue
        why = obstacle(channel, existing.get(move.version), move.version in being_pruned)
        if why is None:
            return Rollback(move, passed_over)
        passed_over[move.version] = why
    return Rollback(None, passed_over)


def obstacle(channel: str, candidate: Candidate | None, is_being_pruned: bool) -> str | None:
    """Why a rollback of the channel cannot go to an image, or None if it can. An image that is gone is None."""
    if candidate is None:
        return "its image is gone."
    if is_being_pruned:
        return "a prune is removing it."
    if channel != STABLE:
        return None
    if candidate.unreadable:
        return f"it may have failed its gate. {candidate.unreadable}"
    if failure := open_failure(candidate):
        gate = f"its gate {failure.gate_name}" if failure.gate_name else "its gate"
        return f"it failed {gate} at {failure.when}. {' '.join(failure.explanation)}"
    return None


def possible_rollback_targets(
    ledger: Ledger, channel: str, existing: Collection[str], judged: Mapping[str, Candidate]
) -> list[str]:
    """The versions that a rollback could go to under any gate, nearest first. Mostly that is one.

    A prune must spare them all, since the rollback may come from a checkout whose recipe has another gate.
    A version that `judged` lacks has no verdicts.
    """
    possible: list[str] = []
    for version in earlier_versions(ledger, channel):
        if version not in existing:
            continue
        if channel != STABLE or version not in judged or is_taken_under_every_gate(judged[version]):
            return [*possible, version]
        # One whose verdicts are damaged is passed over now, and may be taken once they are restored.
        if judged[version].unreadable or not all(_failures_by_gate(judged[version].verdicts)):
            possible.append(version)
    return possible


def earlier_versions(ledger: Ledger, channel: str) -> list[str]:
    """The channel's versions before its present one that no rollback has undone, nearest first."""
    return list(dict.fromkeys(move.version for move in reversed(ledger.stack(channel))))[1:]


def is_taken_under_every_gate(candidate: Candidate) -> bool:
    """Whether a rollback of `stable` that reaches the image stops there, whatever the recipe's gates are."""
    return not candidate.unreadable and not any(_failures_by_gate(candidate.verdicts))


def _failures_by_gate(verdicts: Sequence[Verdict]) -> list[bool]:
    """Whether the image counts as failed, for each gate that has judged it, for none, and for those that have not."""
    gates = [None, *(verdict.given_by() for verdict in verdicts)]
    counting = [verdict_of(gate, verdicts) for gate in gates]
    counting += [standing(_under_name(verdict.gate_name or DEFAULT_NAME, verdicts)) for verdict in verdicts]
    counting.append(standing(verdicts))
    return [verdict.failed for verdict in counting if verdict]
