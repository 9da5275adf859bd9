"""How one version stands with each of its gates, and with all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bakery.recipe.gate import DEFAULT_NAME, Gate
from bakery.registry.stable_policy import Candidate
from bakery.registry.verdicts import Verdict, standing

State = Literal["failed", "untested", "incomplete", "outdated", "passed", "not run", "unreadable"]


@dataclass(frozen=True)
class Outcome:
    """A verdict that the report shows for a gate, or the lack of one."""

    gate_name: str
    verdict: Verdict | None
    caveat: str | None = None  # why the verdict is not one of the gate as the recipe has it now

    @property
    def state(self) -> State:
        if self.verdict is None:
            return "not run"
        if self.verdict.passed and self.caveat:
            return "outdated"
        return self.verdict.verdict


@dataclass(frozen=True)
class Outcomes:
    """A version's outcomes: one for each gate that it needs, and newer verdicts that count for none of those."""

    needed: list[Outcome]
    others: list[Outcome]

    @property
    def all(self) -> list[Outcome]:
        return [*self.needed, *self.others]

    @property
    def state(self) -> State:
        """`passed` only if each gate that is needed has passed, and the last word of no gate is a failure."""
        if any(outcome.state == "failed" for outcome in self.all):
            return "failed"
        states = {outcome.state for outcome in self.needed}
        if len(states) == 1:
            return states.pop()
        return "untested" if "untested" in states else "incomplete"


def name_of(verdict: Verdict) -> str:
    """The name of the gate that gave the verdict."""
    return verdict.gate_name or DEFAULT_NAME


def by_policy(candidate: Candidate) -> Outcomes:
    """The outcomes as a promotion would take them now."""
    needed = [_of_gate(candidate, name) for name in candidate.gate_names]
    return Outcomes(needed, list(_others(candidate, needed)))


def by_verdicts(verdicts: Sequence[Verdict]) -> Outcomes:
    """The outcomes where nothing but the verdicts tells which gates there are, as for an image that was pruned."""
    names = [name for verdict in verdicts[-1:] for name in verdict.recipe_gates]
    names += map(name_of, verdicts)
    needed = []
    for name in dict.fromkeys(names or [DEFAULT_NAME]):
        under_name = _under(name, verdicts)
        plain = [verdict for verdict in under_name if not verdict.overridden]
        needed.append(Outcome(name, standing(plain) or _last_word(under_name)))
    return Outcomes(needed, [])


def _of_gate(candidate: Candidate, name: str) -> Outcome:
    if counting := candidate.verdict_for(name):
        return Outcome(name, counting)
    gate = candidate.gates.get(name)
    under_name = _under(name, candidate.verdicts)
    tries = [verdict for verdict in under_name if not _caveat(gate, verdict)]
    verdict = _last_word(tries or under_name)
    return Outcome(name, verdict, _caveat(gate, verdict) if verdict else None)


def _others(candidate: Candidate, needed: Sequence[Outcome]) -> Iterator[Outcome]:
    shown = [outcome.verdict for outcome in needed]
    for name in dict.fromkeys(map(name_of, candidate.verdicts)):
        verdict = _last_word(_under(name, candidate.verdicts))
        if verdict and verdict not in shown:
            yield Outcome(name, verdict, _caveat(candidate.gates.get(name), verdict))


def _under(name: str, verdicts: Sequence[Verdict]) -> list[Verdict]:
    return [verdict for verdict in verdicts if name_of(verdict) == name]


def _last_word(verdicts: Sequence[Verdict]) -> Verdict | None:
    """The newest pass or failure, or the newest verdict if all are `untested`."""
    if not verdicts:
        return None
    return standing(verdicts) or verdicts[-1]


def _caveat(gate: Gate | None, verdict: Verdict) -> str | None:
    giver = verdict.given_by()
    if giver is None:
        return "Its gate's options are damaged, or a newer release's."
    if gate is None:
        return None if verdict.overridden else "The recipe no longer has this gate."
    if changes := gate.changes_since(giver):
        return f"This is not the gate that the recipe has now: {', '.join(changes)}."
    return None
