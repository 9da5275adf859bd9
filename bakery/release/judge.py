"""The gate's decision, from figures alone."""

from dataclasses import dataclass, field

from bakery.bench import suites
from bakery.recipe.gate import Gate
from bakery.registry.document import Status
from bakery.registry.results import Result
from bakery.release import network_proof
from bakery.release.baselines import Baseline, Baselines


@dataclass(frozen=True)
class Judgement:
    """A decision and its reasons. The stored verdict adds who asked, when, and what was measured."""

    status: Status
    reasons: list[str]
    warnings: list[str] = field(default_factory=list)
    proves_efa: bool = False


@dataclass(frozen=True)
class _Criterion:
    is_met: bool
    sentence: str


def judge(gate: Gate, result: Result, efa_devices: int, baselines: Baselines) -> Judgement:
    """Whether a result passes the gate. `efa_devices` is the number that each node's instance type has."""
    suite = suites.find(result.suite)
    if result.problems:
        return Judgement("failed", result.problems)
    if result.value is None:
        return Judgement("failed", ["The suite printed no figure."])
    if problems := network_proof.problems(suite, result, efa_devices):
        return Judgement("failed", problems)

    criteria = [
        _against_floor(gate, result, result.value),
        _against_stable(gate, result.value, result.unit, baselines.stable),
    ]
    causes = [criterion.sentence for criterion in criteria if not criterion.is_met]
    met = [criterion.sentence for criterion in criteria if criterion.is_met]
    warnings = _drift_warnings(gate, result.value, baselines)
    if causes:
        return Judgement("failed", [*causes, *met], warnings)
    reasons = [*met, network_proof.statement(suite, result, efa_devices)]
    return Judgement("passed", reasons, warnings, network_proof.proves_efa(suite, result))


def _against_floor(gate: Gate, result: Result, value: float) -> _Criterion:
    figure = f"The median of {len(result.values)} is {value:.4g} {result.unit}"
    if result.settings.size:
        figure += f" at {result.settings.size}"
    if gate.floor is None and value <= 0:
        return _Criterion(False, f"{figure}, and a gate needs a figure above zero.")
    if gate.floor is None:
        return _Criterion(True, f"{figure}.")
    if value >= gate.floor:
        return _Criterion(True, f"{figure}, above the floor of {gate.floor:g}.")
    return _Criterion(False, f"{figure}, below the floor of {gate.floor:g}.")


def _against_stable(gate: Gate, value: float, unit: str, stable: Baseline | None) -> _Criterion:
    if stable is None:
        decides = "the floor alone decides" if gate.floor else "with no floor either, a clean run is enough"
        return _Criterion(True, f"Stable has no comparable result, so {decides}.")
    change = f"{value / stable.value - 1:+.1%} against stable {stable.version} ({stable.value:.4g} {unit})"
    margin = f"the margin of {gate.max_regression:.1%}"
    if value > stable.value * (1 + gate.max_regression):
        return _Criterion(True, f"That is {change}, so there is no regression.")
    if _is_within_margin(gate, value, stable):
        return _Criterion(True, f"That is {change}, within {margin}.")
    return _Criterion(False, f"There is a regression beyond {margin}: {value:.4g} {unit} is {change}.")


def _drift_warnings(gate: Gate, value: float, baselines: Baselines) -> list[str]:
    """A warning if the figure is far below the best past one, since each release may lose one margin on the last."""
    best = baselines.best
    if best is None or best == baselines.stable or _is_within_margin(gate, value, best):
        return []
    return [f"This is {1 - value / best.value:.1%} below the best past stable, {best.version}: margins add up."]


def _is_within_margin(gate: Gate, value: float, baseline: Baseline) -> bool:
    return value >= baseline.value * (1 - gate.max_regression)
