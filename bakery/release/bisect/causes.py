"""Which of a version's changes matter, found by trying mixes of them. This decides, and others bake and judge.

A mix is a set of changes on top of the last good version. The search takes it that a mix which is good stays good
when a change is left out. It only ever blames a set that it has seen to be bad.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

from bakery.registry.bisections import CauseKind, Outcome
from bakery.release.bisect import halving

Mix = frozenset[str]

_NO_CHANGE: Mix = frozenset()
# Mixes that cannot be baked cost nothing to pass over, but 30 changes have a billion.
_MOST_LOOKS = 200


class OutOfBakes(Exception):
    """A trial needs a bake, and the bisection has had all that it may."""


@dataclass(frozen=True)
class Cause:
    """What the search found."""

    kind: CauseKind
    failing_sets: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_cut_short: bool = False  # more bakes could tell more


def find(
    changes: Sequence[str], obstacle: Callable[[Mix], str | None], trial: Callable[[Mix], tuple[Outcome, str]]
) -> Cause:
    """The smallest sets of changes that fail. `obstacle` says why a mix cannot be baked, and `trial` gives a reason."""
    if not changes:
        return Cause("outside", notes=["The two versions have the same BuildSpec."])
    return _Search(changes, obstacle, trial).run()


def bakes_for_one(changes: int) -> int:
    """The most bakes that it takes to name one culprit among so many changes, if all mixes can be tried."""
    if changes <= 2:
        return 2 if changes == 2 else 0
    return halving.trials_for(changes) + 2  # the culprit alone, and all the others


def bakes_to_allow(changes: int) -> int:
    """The bakes that a search may have by default: enough for two culprits, with some to spare."""
    if changes < 2:
        return 0
    return min(1 << changes, 2 * bakes_for_one(changes) + 3)


class _Outside(Exception):
    """A version that was baked again did not behave as its image does. The message says which."""


class _Search:
    def __init__(
        self, changes: Sequence[str], obstacle: Callable[[Mix], str | None], trial: Callable[[Mix], tuple[Outcome, str]]
    ) -> None:
        self._order = list(changes)
        self._everything = frozenset(changes)
        self._obstacle = obstacle
        self._trial = trial
        self._tried: dict[Mix, Outcome] = {}
        self._why_skipped: dict[Mix, str] = {}
        self._found: list[Mix] = []

    def run(self) -> Cause:
        try:
            failing: Mix | None = self._everything
            while failing:
                self._found.append(self._shrink(failing))
                failing = self._another_failing_mix()
                self._rule_out_drift(has_another=failing is not None)
        except _Outside as outside:
            return Cause("outside", notes=[str(outside)])
        except OutOfBakes:
            return self._cut_short()
        return Cause(self._kind(self._found), list(map(self._names, self._found)), self._doubts())

    def _outcome(self, mix: Mix) -> Outcome:
        """How a mix fares, by a trial only if nothing that is known settles it."""
        if known := self._known(mix):
            return known
        if reason := self._obstacle(mix):
            self._why_skipped[mix] = reason
            return "skip"
        return self._try(mix)

    def _known(self, mix: Mix) -> Outcome | None:
        if mix == self._everything:
            return "bad"
        if self._tried.get(mix) == "bad":
            return "bad"
        if any(mix <= good for good in [_NO_CHANGE, *self._seen("good")]):
            return "good"
        return "skip" if mix in self._why_skipped else None

    def _try(self, mix: Mix) -> Outcome:
        outcome, reason = self._trial(mix)
        self._tried[mix] = outcome
        if outcome == "skip":
            self._why_skipped[mix] = reason
        return outcome

    def _seen(self, outcome: Outcome) -> list[Mix]:
        return [mix for mix, seen in self._tried.items() if seen == outcome]

    def _shrink(self, failing: Mix) -> Mix:
        """A part of a failing mix that fails, and of which no smaller part can be seen to."""
        needed = _NO_CHANGE
        while needed != failing:
            # The change that turns a growing mix bad is needed. If those that are needed do not fail, there is more.
            passing, *_, failing = halving.narrow(self._growing(needed, failing), self._outcome)
            needed |= failing - passing
            if self._outcome(needed) == "bad":
                failing = needed
        # Skipped trials may have let changes in that do not matter.
        while smaller := self._failing_part(failing, past_trials=True):
            failing = smaller
        return failing

    def _growing(self, start: Mix, end: Mix) -> list[Mix]:
        """Mixes from `start` to `end`, in steps that are as small as those that can be baked."""
        line = [start]
        while line[-1] != end:
            line.append(next((mix for mix in self._one_step_on(line[-1], end) if not self._obstacle(mix)), end))
        return line

    def _one_step_on(self, mix: Mix, end: Mix) -> Iterator[Mix]:
        for size in (1, 2):
            for added in combinations(self._names(end - mix), size):
                yield mix.union(added)

    def _failing_part(self, whole: Mix, past_trials: bool) -> Mix | None:
        """A failing mix with one change fewer, or with more left out where that one cannot be judged.

        Unless `past_trials`, only mixes that cannot be baked are looked past, which costs nothing.
        """
        waiting = deque([whole])
        looked_at: set[Mix] = set()
        while waiting and len(looked_at) < _MOST_LOOKS:
            mix = waiting.popleft()
            for part in (mix - {name} for name in self._names(mix)):
                if part in looked_at:
                    continue
                looked_at.add(part)
                outcome = self._outcome(part)
                if outcome == "bad":
                    return part
                if outcome == "skip" and (past_trials or part not in self._tried):
                    waiting.append(part)
        return None

    def _rests(self) -> Iterator[Mix]:
        """The largest mixes that hold none of the failing sets whole. If these are good, there is no other cause."""
        for left_out in product(*map(self._names, self._found)):
            yield self._everything.difference(left_out)

    def _another_failing_mix(self) -> Mix | None:
        for rest in self._rests():
            outcome = self._outcome(rest)
            if outcome == "bad":
                return rest
            cannot_be_baked = outcome == "skip" and rest not in self._tried
            if cannot_be_baked and (part := self._failing_part(rest, past_trials=False)):
                return part
        return None

    def _rule_out_drift(self, has_another: bool) -> None:
        """A mix gets today's system packages and downloads. So if all mixes fare alike, their changes prove nothing."""
        if has_another and not self._seen("good") and self._baked_again(_NO_CHANGE) == "bad":
            raise _Outside("The last good version is bad too if it is baked again today.")
        if self._seen("good") and not self._seen("bad") and self._baked_again(self._everything) == "good":
            raise _Outside("The first bad version is good if it is baked again today.")

    def _baked_again(self, mix: Mix) -> Outcome:
        if mix in self._tried:
            return self._tried[mix]
        return "skip" if self._obstacle(mix) else self._try(mix)

    def _kind(self, failing_sets: list[Mix]) -> CauseKind:
        are_smallest = all(self._known(failing - {name}) == "good" for failing in failing_sets for name in failing)
        if len(failing_sets) > 1:
            # Otherwise what they share may be the one cause.
            are_apart = all(one.isdisjoint(other) for one, other in combinations(failing_sets, 2))
            return "either" if are_smallest or are_apart else "among"
        if not are_smallest:
            return "among"
        return "single" if len(failing_sets[0]) == 1 else "together"

    def _doubts(self) -> list[str]:
        """A sentence for each reason why a change could not be cleared, or another cause could not be ruled out."""
        by_reason: dict[str, str] = {}
        for failing in self._found:
            for name in self._names(failing):
                if self._known(failing - {name}) == "skip":
                    others = ", ".join(self._names(failing - {name}))
                    doubt = f"A mix of {others} without {name} could not be judged."
                    by_reason.setdefault(self._why_skipped[failing - {name}], doubt)
        for rest in self._rests():
            if self._known(rest) == "skip":
                doubt = f"A mix of {', '.join(self._names(rest))} could not be judged, so it may hold another cause."
                by_reason.setdefault(self._why_skipped[rest], doubt)
        return [f"{doubt} {reason}" for reason, doubt in by_reason.items()]

    def _cut_short(self) -> Cause:
        bad = [self._everything, *self._seen("bad")]
        smallest = [mix for mix in dict.fromkeys(bad) if not any(other < mix for other in bad)]
        note = "The search ran out of bakes, so fewer changes may be enough, or there may be another cause."
        return Cause(self._kind(smallest), list(map(self._names, smallest)), [note], is_cut_short=True)

    def _names(self, mix: Mix) -> list[str]:
        return [name for name in self._order if name in mix]
