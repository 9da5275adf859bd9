"""A gate's verdict as a run in W&B."""

from dataclasses import replace

from bakery import tracking
from bakery.bench import wandb_run as benchmark_run
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.gate import DEFAULT_NAME
from bakery.registry.images import Image
from bakery.registry.results import Result
from bakery.registry.verdicts import NodeHealth, Verdict

# W&B charts numbers and shows tables, and can do neither with a list in the summary.
_NOT_IN_SUMMARY = {"checks", "health", "recipe_gates"}


def record(settings: Settings, image: Image, result: Result | None, verdict: Verdict) -> None:
    """Log the gate to W&B: the benchmark's run if there was one, with the verdict and all that led to it added."""
    gate_name = verdict.gate_name or DEFAULT_NAME
    suffix = "" if gate_name == DEFAULT_NAME else f" {gate_name}"
    name = f"gate {image.name}{suffix}"
    if result:
        run = replace(benchmark_run.of(result), job_type="gate", name=name)
    else:
        run = tracking.Run("gate", name, image.recipe, image.summary())
    alert = None
    if verdict.failed:
        alert = (f"{image.name} failed its gate{suffix}", "\n".join(verdict.reasons))
    figures = _figures(verdict)
    [measured] = run.history or [{}]
    run = replace(
        run,
        config=run.config | {"gate_name": gate_name},
        summary=run.summary | verdict.model_dump(exclude=_NOT_IN_SUMMARY) | figures | {"gate_name": gate_name},
        history=[measured | figures],
        tables=run.tables | _tables(verdict),
        alert=alert,
        failed=verdict.failed,
    )
    tracking.record(settings, run)


def _figures(verdict: Verdict) -> Json:
    """The numbers to chart across runs. One that the verdict lacks is left out, so that it is never drawn as zero."""
    figures: Json = {}
    if gate := verdict.given_by():
        figures["margin"] = gate.max_regression
        if gate.floor is not None:
            figures["floor"] = gate.floor
    if verdict.comparison:
        figures |= verdict.comparison.model_dump(include={"ratio", "low", "high", "stable_value"})
    if verdict.health:
        figures["unhealthy_nodes"] = sum(not node.healthy for node in verdict.health)
    return figures


def _tables(verdict: Verdict) -> dict[str, list[Json]]:
    pairs = verdict.comparison.pairs if verdict.comparison else []
    return {
        "checks": [check.plain() for check in verdict.checks],
        "pairs": [
            {"pair": number, "candidate": pair.candidate, "stable": pair.stable, "ratio": pair.candidate / pair.stable}
            for number, pair in enumerate(pairs, 1)
        ],
        "health": [_health_row(node) for node in verdict.health],
    }


def _health_row(node: NodeHealth) -> Json:
    under_stable = "not tried"
    if node.under_stable is not None:
        under_stable = " ".join(node.under_stable) or "no fault"
    return {
        "rank": node.rank,
        "id": node.id,
        "healthy": node.healthy,
        "findings": " ".join(node.findings),
        "warnings": " ".join(node.warnings),
        "under_stable": under_stable,
    }
