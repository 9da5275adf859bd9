"""A gate's verdict as a run in W&B."""

from dataclasses import replace

from bakery import tracking
from bakery.bench import wandb_run as benchmark_run
from bakery.core.settings import Settings
from bakery.registry.images import Image
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict


def record(settings: Settings, image: Image, result: Result | None, verdict: Verdict) -> None:
    """Log the gate to W&B: the benchmark's run if there was one, with the verdict and the checks added."""
    name = f"gate {image.name}"
    if result:
        run = replace(benchmark_run.of(result), job_type="gate", name=name)
    else:
        run = tracking.Run("gate", name, image.recipe, image.summary())
    alert = None
    if verdict.failed:
        alert = (f"{image.name} failed its gate", "\n".join(verdict.reasons))
    run = replace(
        run,
        summary=run.summary | verdict.model_dump(exclude={"checks"}),
        tables=run.tables | {"checks": [check.plain() for check in verdict.checks]},
        alert=alert,
        failed=verdict.failed,
    )
    tracking.record(settings, run)
