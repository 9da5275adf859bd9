"""Measuring an image and `stable` in turn on the same nodes, until their ratio is clear."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from bakery.bench.merging import merged
from bakery.core import progress
from bakery.core.units import amount
from bakery.recipe.gate import Gate
from bakery.registry.pointers import STABLE
from bakery.registry.results import Result
from bakery.registry.verdicts import Comparison, Pair
from bakery.release import judge, ratio
from bakery.release.baselines import Baseline, Baselines
from bakery.release.judge import Judgement

# Puts one of the two images on the nodes, and runs the gate's benchmark with all its repeats.
Turn = Callable[[], Result]


class CannotPair(Exception):
    """An image could not be put on the nodes, or `stable` gave no figure there. The text is a sentence."""


class BrokenThere(CannotPair):
    """An image was put on the nodes, and did not come up on those of `ranks`, or gave no figure."""

    def __init__(self, sentence: str, ranks: Collection[int] = ()) -> None:
        super().__init__(sentence)
        self.ranks = ranks


class _BadTurn(Exception):
    """The image's newest turn fails the gate by itself."""


def needs_warm_up(gate: Gate) -> bool:
    """Whether the first run after a boot must be left out of a pair.

    A user's job may start on a cold disk or compile cache. Our suites warm up by themselves, and a median of three
    leaves the slow run out.
    """
    return gate.suite == "command" and gate.repeats < 3


def is_called_for(gate: Gate, first: Result, efa_devices: int, baselines: Baselines) -> bool:
    """Whether to measure `stable` on these nodes, now that the image has had its first turn."""
    if gate.compare == "stored":
        return False
    if not first.value:  # which passes only as long as the job is not known to have a figure on `stable`
        passes = judge.judge(gate, first, efa_devices, baselines).status == "passed"
        return passes and gate.compare == "paired" and baselines.stable_has_not_run
    if judge.problems(first, efa_devices):
        return False
    if gate.compare == "paired":
        return True
    if not judge.reaches_floor(gate, first.value):
        return judge.floor_was_reached(gate, baselines)
    return judge.judge(gate, first, efa_devices, baselines).status == "failed"


@dataclass
class Pairing:
    """The comparison of an image with `stable`, whose version is `against`."""

    gate: Gate
    efa_devices: int
    against: str
    candidates_turn: Turn
    stables_turn: Turn
    own_nodes: bool = True  # on a user's, the run may need what the user put on the disks, which `stable` then lacks
    title: str = STABLE  # what the sentences call `stable`
    _results: list[Result] = field(default_factory=list)  # the image's
    _pairs: list[Pair] = field(default_factory=list)

    def run(self, first: Result, baselines: Baselines) -> tuple[Judgement, Result]:
        """Go on from the image's first turn to a judgement. Also gives all of the image's turns as one result."""
        if not first.value:
            return self._without_a_figure(first, baselines), first
        self._results.append(first)
        try:
            comparison = self._compare()
        except _BadTurn:
            bad = self._results[-1]
            if not (bad.value or bad.problems):  # which would do for a command that never gives one
                bad = bad.model_copy(update={"problems": ["The image gave a figure above zero in only some turns."]})
            return judge.judge(self.gate, bad, self.efa_devices, baselines), bad
        except CannotPair as error:
            result = merged(self._results)
            return self._without_an_end(error, result, baselines), result
        result = merged(self._results)
        return judge.judge(self.gate, result, self.efa_devices, baselines, comparison), result

    def _without_a_figure(self, result: Result, baselines: Baselines) -> Judgement:
        """One turn of `stable` shows whether the job has no figure, or has lost it on the image."""
        try:
            figure = self.stables_turn().value
        except CannotPair as error:
            return by_stored_figure(self.gate, result, self.efa_devices, baselines, str(error))
        stable = Baseline(self.against, figure) if figure else None
        return judge.judge(self.gate, result, self.efa_devices, Baselines(stable, title=self.title))

    def _compare(self) -> Comparison:
        while True:
            pair = self._next_pair()
            self._pairs.append(pair)
            figures = f"{amount(pair.candidate)} against {self.title}'s {amount(pair.stable)}"
            progress.note(f"Pair {len(self._pairs)}: {figures}.")
            if len(self._pairs) < ratio.LEAST_PAIRS:
                continue
            comparison = ratio.of_pairs(self._pairs, self.against)
            is_clear = ratio.outcome(comparison, self.gate.max_regression) != "unclear"
            if is_clear or len(self._pairs) >= self.gate.max_pairs:
                return comparison

    def _next_pair(self) -> Pair:
        """The images take turns at going first, so that a pair costs one swap and a steady drift cancels out."""
        if len(self._pairs) % 2 == 1:
            stable = self._stables_figure()
            return Pair(candidate=self._candidates_figure(), stable=stable)
        # `confirm` pairs only because the first turn was low, so there that turn would tilt the ratio.
        if not self._pairs and self.gate.compare == "paired" and not needs_warm_up(self.gate):
            candidate = self._results[0].value
            assert candidate
        else:
            candidate = self._candidates_figure()
        return Pair(candidate=candidate, stable=self._stables_figure())

    def _candidates_figure(self) -> float:
        result = self.candidates_turn()
        self._results.append(result)
        if judge.problems(result, self.efa_devices) or not result.value:
            raise _BadTurn
        return result.value

    def _stables_figure(self) -> float:
        result = self.stables_turn()
        problems = judge.problems(result, self.efa_devices)
        if problems or not result.value:
            failure = f"{self.title.capitalize()} {self.against} gave no figure on these nodes."
            raise BrokenThere(" ".join([failure, *problems]))
        return result.value

    def _without_an_end(self, error: CannotPair, result: Result, baselines: Baselines) -> Judgement:
        if self._pairs:  # both images have run here, so the trouble is not with either
            reason = f"The comparison with {self.title} broke off after pair {len(self._pairs)}. {error}"
            return Judgement("untested", [reason], untested_by="node")
        judgement = by_stored_figure(self.gate, result, self.efa_devices, baselines, str(error))
        works_elsewhere = self.own_nodes and judge.floor_was_reached(self.gate, baselines)
        if judgement.status == "failed" and isinstance(error, BrokenThere) and works_elsewhere:
            finding = f"{self.title} works on other nodes and not on these"
            reason = f"The figure is too low, but the image is not blamed: {finding}."
            return Judgement("untested", [reason, str(error), judgement.reasons[0]], untested_by="node")
        return judgement


def by_stored_figure(gate: Gate, result: Result, efa_devices: int, baselines: Baselines, why: str) -> Judgement:
    """The judgement where a paired comparison was called for and could not be made, for the reason `why`."""
    judgement = judge.judge(gate, result, efa_devices, baselines)
    instead = "its stored figure is used" if baselines.stable else "nothing is compared"
    fallback = f"{baselines.title.capitalize()} could not be measured on the same nodes, so {instead}. {why}"
    return replace(judgement, reasons=[*judgement.reasons, fallback], warnings=[*judgement.warnings, fallback])
