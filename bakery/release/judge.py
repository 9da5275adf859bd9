"""The gate's decision, from figures alone."""

from dataclasses import dataclass, field

from bakery.bench import suites
from bakery.core.units import amount
from bakery.recipe.gate import Gate
from bakery.registry.document import Status
from bakery.registry.results import Result
from bakery.registry.verdicts import Cause, Comparison
from bakery.release import network_proof, ratio
from bakery.release.baselines import Baselines


@dataclass(frozen=True)
class Judgement:
    """A decision and its reasons. The stored verdict adds who asked, when, and what was measured."""

    status: Status
    reasons: list[str]
    warnings: list[str] = field(default_factory=list)
    proves_efa: bool = False
    comparison: Comparison | None = None
    untested_by: Cause | None = None

    @property
    def cause(self) -> Cause | None:
        """What it is due to, unless it is a pass."""
        return "image" if self.status == "failed" else self.untested_by


def problems(result: Result, efa_devices: int) -> list[str]:
    """Why a result's figure cannot be judged. `efa_devices` is the number that each node's instance type has."""
    if result.problems:
        return result.problems
    if result.value is None:
        return ["The suite printed no figure."]
    return network_proof.problems(suites.find(result.suite), result, efa_devices)


def judge(
    gate: Gate, result: Result, efa_devices: int, baselines: Baselines, paired: Comparison | None = None
) -> Judgement:
    """Whether a result passes the gate. Without a `paired` comparison, `stable`'s stored figure is the measure."""
    if suites.find(result.suite).figure_is_optional and not result.problems and not result.value:
        return _without_a_figure(gate, result, efa_devices, baselines)
    if found := problems(result, efa_devices):
        return Judgement("failed", found)
    assert result.value is not None
    suite = suites.find(result.suite)

    comparison = paired
    if comparison is None and baselines.stable:
        comparison = ratio.of_stored(result, result.value, baselines.stable)
    outcome = ratio.outcome(comparison, gate.max_regression) if comparison else "within the margin"
    figure = _figure_in_words(gate, result, result.value)
    change = _comparison_in_words(gate, result, comparison, baselines.title)
    warnings = _drift_warnings(gate, result.value, baselines)

    if not reaches_floor(gate, result.value):
        if paired and outcome != "regression" and _nodes_are_slow(gate, paired, baselines):
            reasons = [_slow_nodes_in_words(result, paired, baselines), figure, change]
            return Judgement("untested", reasons, comparison=paired, untested_by="node")
        return Judgement("failed", [figure, change], warnings, comparison=comparison)
    if outcome == "regression":
        return Judgement("failed", [change, figure], comparison=comparison)
    if outcome == "unclear":
        remedy = "Run it again, or raise the gate's `repeats`, `max_pairs` or `max_regression`."
        return Judgement("untested", [change, figure, remedy], comparison=comparison, untested_by="noise")
    reasons = [figure, change, network_proof.statement(suite, result, efa_devices)]
    return Judgement("passed", reasons, warnings, network_proof.proves_efa(suite, result), comparison)


def _without_a_figure(gate: Gate, result: Result, efa_devices: int, baselines: Baselines) -> Judgement:
    """A clean run of a job that need not measure anything. Its last line may well be `0 errors`."""
    suite = suites.find(result.suite)
    if found := network_proof.problems(suite, result, efa_devices):
        return Judgement("failed", found)
    ending = "The command exited 0 with a figure of 0" if result.value == 0 else "The command exited 0 without a figure"
    remedy = "Have it print its figure as the only number on its last line."
    if gate.floor is not None:
        return Judgement("failed", [f"{ending}. The gate has a floor of {gate.floor:,.12g}.", remedy])
    if stable := baselines.stable:
        earlier = f"On {baselines.title} {stable.version} it gave {amount(stable.value)}."
        return Judgement("failed", [f"{ending}. {earlier}", remedy])
    reasons = [f"{ending}. With no floor, that is enough.", network_proof.statement(suite, result, efa_devices)]
    return Judgement("passed", reasons, proves_efa=network_proof.proves_efa(suite, result))


def reaches_floor(gate: Gate, value: float) -> bool:
    """Whether a figure is high enough by itself. Without a floor, any above zero is."""
    if gate.floor is None:
        return value > 0
    return value >= gate.floor


def floor_was_reached(gate: Gate, baselines: Baselines) -> bool:
    """Whether another image, which is `stable`, has reached the floor on other nodes of this type."""
    if baselines.stable is None or baselines.image_is_stable:
        return False
    return reaches_floor(gate, baselines.stable.value)


def _nodes_are_slow(gate: Gate, paired: Comparison, baselines: Baselines) -> bool:
    """Whether `stable` misses the floor only here, or the image would reach it on the nodes of `stable`'s figure."""
    if not floor_was_reached(gate, baselines):
        return False
    assert baselines.stable
    return not reaches_floor(gate, paired.stable_value) or reaches_floor(gate, paired.ratio * baselines.stable.value)


def _slow_nodes_in_words(result: Result, paired: Comparison, baselines: Baselines) -> str:
    assert baselines.stable
    return (
        f"These nodes are slow, and the image is not blamed: {baselines.title} {paired.against} gives only "
        f"{amount(paired.stable_value, result.unit)} on them, and has reached "
        f"{amount(baselines.stable.value, result.unit)} on others."
    )


def _figure_in_words(gate: Gate, result: Result, value: float) -> str:
    figure = f"The median of {len(result.values)} is {amount(value, result.unit)}"
    if result.settings.size:
        figure += f" at {result.settings.size}"
    if gate.floor is None:
        return f"{figure}." if value > 0 else f"{figure}, and a gate needs a figure above zero."
    side = "above" if value >= gate.floor else "below"
    return f"{figure}, {side} the floor of {gate.floor:,.12g}."


def _comparison_in_words(gate: Gate, result: Result, comparison: Comparison | None, title: str) -> str:
    if comparison is None:
        decides = "the floor alone decides" if gate.floor else "with no floor either, a clean run is enough"
        return f"{title.capitalize()} has no comparable result, so {decides}."
    assert result.value is not None
    change = f"{comparison.ratio - 1:+.1%} against {title} {comparison.against}"
    change += f" ({amount(comparison.stable_value, result.unit)})"
    if comparison.kind == "paired":
        interval = f"{comparison.low - 1:+.1%} to {comparison.high - 1:+.1%}"
        change += f" on the same nodes, with an interval of {interval} after {len(comparison.pairs)} pairs"
    margin = f"the margin of {gate.max_regression:.1%}"
    outcome = ratio.outcome(comparison, gate.max_regression)
    if outcome == "regression":
        return f"There is a regression beyond {margin}: {amount(result.value, result.unit)} is {change}."
    if outcome == "unclear":
        return f"The runs are too noisy to tell whether the image is within {margin}: it is {change}."
    if comparison.ratio > 1 + gate.max_regression:
        return f"That is {change}, so there is no regression."
    return f"That is {change}, within {margin}."


def _drift_warnings(gate: Gate, value: float, baselines: Baselines) -> list[str]:
    """A warning if the figure is far below the best past one, since each release may lose one margin on the last."""
    best = baselines.best
    if best is None or best == baselines.stable or value >= best.value * (1 - gate.max_regression):
        return []
    return [f"This is {1 - value / best.value:.1%} below the best past stable, {best.version}: margins add up."]
