"""A bisection's answer as the document that is stored, with its sentences."""

from bakery.bench import suites
from bakery.core import times
from bakery.registry.bisections import Bisection, Change
from bakery.release.bisect.causes import Cause
from bakery.release.bisect.journal import Journal
from bakery.release.bisect.judges import ByCommand, ByGate
from bakery.release.bisect.plan import Plan
from bakery.release.bisect.search import Answer


def document(plan: Plan, journal: Journal, answer: Answer, cost: float | None, who: str) -> Bisection:
    """What is stored and printed of a bisection that has ended."""
    judge = plan.judge
    suspects = [image.version for image in answer.suspects]
    changes = [Change(name=change.name, good=change.good, bad=change.bad) for change in answer.changes]
    return Bisection(
        id=journal.id,
        recipe=plan.span.good.recipe,
        good=plan.span.good.version,
        bad=plan.span.bad.version,
        command=str(judge.options.command) if isinstance(judge, ByCommand) else None,
        gate_name=judge.name if isinstance(judge, ByGate) else None,
        gate=judge.options.model_dump(exclude_none=True) if isinstance(judge, ByGate) else None,
        unit=suites.find(judge.options.suite).unit or None,
        last_good=answer.last_good.version,
        first_bad=suspects[0] if len(suspects) == 1 else None,
        suspects=suspects,
        left_out=plan.span.left_out,
        changes=changes,
        cause=[change for change in changes if _is_blamed(change.name, answer.cause)],
        cause_kind=answer.cause.kind,
        failing_sets=answer.cause.failing_sets,
        conclusion=_in_words(suspects, answer.cause),
        notes=_notes(plan, journal, answer),
        steps=journal.steps,
        instance_type=plan.instance_type,
        cost=cost,
        when=times.iso(),
        who=who,
    )


def _is_blamed(name: str, cause: Cause) -> bool:
    return any(name in failing for failing in cause.failing_sets)


def _in_words(suspects: list[str], cause: Cause) -> str:
    if len(suspects) > 1:
        return f"The first bad version is one of {', '.join(suspects)}. The trials of all but the last could not tell."
    return f"The first bad version is {suspects[0]}. {_cause_in_words(cause)}"


def _cause_in_words(cause: Cause) -> str:
    sets = [" together with ".join(failing) for failing in cause.failing_sets]
    match cause.kind:
        case "single":
            return f"The cause is {sets[0]}."
        case "together":
            return f"The cause is {sets[0]}: it is good without any one of them."
        case "either":
            return f"There are {len(sets)} causes, and each is enough: {'; '.join(sets)}."
        case "among":
            names = dict.fromkeys(name for failing in cause.failing_sets for name in failing)
            return f"The cause is among these changes, which were not told apart: {', '.join(names)}."
        case "outside":
            return "No change of its recipe is the cause, so it lies in something that is not pinned."
        case "unknown":
            return "Which of its changes matters is not known."


def _notes(plan: Plan, journal: Journal, answer: Answer) -> list[str]:
    last_good, bad = answer.last_good, answer.suspects[-1]
    cause = answer.cause
    notes = list(cause.notes)
    if cause.is_cut_short:
        notes.append("The same command with a higher --max-bakes goes on from here.")
    notes += [change.note for change in answer.changes if change.note and _is_blamed(change.name, cause)]
    if cause.kind in ("outside", "unknown"):
        notes.append(f"`bakery diff {last_good.name} {bad.name}` shows what differs, also in the system's packages.")
    if untried := plan.span.left_out_between(last_good, bad):
        versions = ", ".join(f"{each.version} ({each.reason})" for each in untried)
        notes.append(f"The fault may have come with a version that was left out: {versions}.")
    clusters = {tuple(step.nodes) for step in journal.steps if step.nodes}
    if len(clusters) > 1:
        notes.append(f"The trials ran on {len(clusters)} different clusters.")
    return notes
