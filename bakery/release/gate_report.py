"""What one `qualify` found with all of its gates, and what it did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bakery.core.files import Json
from bakery.registry.diff import Diff
from bakery.registry.images import Image
from bakery.registry.screenings import Screening
from bakery.registry.verdicts import Verdict
from bakery.release.gate_run import Qualification

_WORST_FIRST = ("failed", "untested", "passed")


@dataclass(frozen=True)
class GateReport:
    """The gates' verdicts on one image."""

    image: Image
    gates: Mapping[str, Qualification]  # by name, in the recipe's order
    not_run: Mapping[str, str] = field(default_factory=dict)  # the gates that nobody paid for, each with the reason
    paid: Sequence[Verdict] = ()  # of each run that was made just now, also of one that was then tried again
    given_up: Sequence[str] = ()  # a message for each gate that has no tries left
    bisect: Mapping[str, str] = field(default_factory=dict)  # for each gate that failed, the command to find why
    promoted: bool = False
    yielded: str | None = None  # why a pass was not promoted, although that was asked for
    screening: Screening | None = None  # by the recipe's `scan`
    refusal: Verdict | None = None  # why that stopped the image before its gates

    @property
    def has_several(self) -> bool:
        return len(self.gates) + len(self.not_run) > 1

    @property
    def verdict(self) -> Verdict:
        """The one gate's verdict, or the outcome of them all."""
        if self.refusal:
            return self.refusal
        if self.has_several:
            return overall(self._verdicts)
        return self._verdicts[self._deciding]

    @property
    def failed_gates(self) -> list[str]:
        return [name for name, found in self.gates.items() if found.verdict.failed]

    @property
    def diff(self) -> Diff | None:
        """The changes against `stable`, if a gate has just failed."""
        return next((found.diff for found in self.gates.values() if found.diff), None)

    @property
    def bisect_command(self) -> str | None:
        """The command that finds the cause of the first failure, if there is a good image to start from."""
        return self.bisect.get(self._deciding) if self.bisect else None

    def of_gate(self, name: str) -> "GateReport":
        """The report as if this gate were the only one."""
        return replace(self, gates={name: self.gates[name]}, not_run={}, refusal=None)

    def summary(self) -> Json:
        """The keys of one gate hold the overall outcome, and `gates` has each gate's own."""
        gates = {name: self._summary_of(name) for name in self.gates}
        for name, why in self.not_run.items():
            gates[name] = {"verdict": "untested", "reasons": [why], "warnings": [], "checks": [], "skipped": True}
        deciding = {"checks": [], "measured": None, "bisect": None} if self.refusal else gates[self._deciding]
        return {
            **self.image.summary(),
            **deciding,
            **self.verdict.plain(),
            "diff": self.diff.summary() if self.diff else None,
            "promoted": self.promoted,
            "yielded": self.yielded,
            "gates": gates,
            "scan": self.screening.plain() if self.screening else None,
        }

    def _summary_of(self, name: str) -> Json:
        found = self.gates[name]
        return {
            "checks": [],  # which an older verdict lacks
            **found.verdict.plain(),
            "measured": found.measured.plain() if found.measured else None,
            "bisect": self.bisect.get(name),
        }

    @property
    def _verdicts(self) -> dict[str, Verdict]:
        return {name: found.verdict for name, found in self.gates.items()}

    @property
    def _deciding(self) -> str:
        return _worst_first(self._verdicts)[0]


def overall(verdicts: Mapping[str, Verdict]) -> Verdict:
    """Several gates' verdicts as one, which is shown and never stored. Its figures are those of the worst."""
    names = _worst_first(verdicts)
    ordered = [verdicts[name] for name in names]
    worst = ordered[0]
    return worst.model_copy(
        update={
            "reasons": [f"{name}: {reason}" for name in names for reason in verdicts[name].explanation],
            "warnings": [f"{name}: {warning}" for name in names for warning in verdicts[name].warnings],
            "checks": [check for verdict in ordered for check in verdict.checks],
            "proves_efa": worst.passed and any(verdict.proves_efa for verdict in ordered),
            "overridden": any(verdict.overridden for verdict in ordered),
            "cost": total_cost(ordered),
        }
    )


def total_cost(verdicts: Sequence[Verdict]) -> float | None:
    """What these runs cost in US dollars, or None if that is unknown for one that measured."""
    if any(verdict.cost is None and verdict.result for verdict in verdicts):
        return None
    return sum(verdict.cost or 0 for verdict in verdicts)


def _worst_first(verdicts: Mapping[str, Verdict]) -> list[str]:
    """The names by their verdicts, and passes by how they compare with `stable`."""

    def rank(name: str) -> tuple[int, float]:
        verdict = verdicts[name]
        ratio = verdict.comparison.ratio if verdict.passed and verdict.comparison else float("inf")
        return _WORST_FIRST.index(verdict.verdict), ratio

    return sorted(verdicts, key=rank)
