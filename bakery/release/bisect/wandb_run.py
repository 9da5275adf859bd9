"""A bisection as a run in W&B."""

from bakery import tracking
from bakery.core.files import Json
from bakery.registry.bisections import Bisection, Step

_CONFIG = {"recipe", "good", "bad", "command", "gate_name", "gate", "instance_type"}
_SUMMARY = {"first_bad", "last_good", "suspects", "cause_kind", "conclusion", "notes", "cost"}


def of(bisection: Bisection) -> tracking.Run:
    """The run, with a table of the trials and one of the changes."""
    cause = [change.name for change in bisection.cause]
    return tracking.Run(
        job_type="bisect",
        name=f"bisect {bisection.recipe} {bisection.good}..{bisection.bad}",
        group=bisection.recipe,
        config=bisection.model_dump(include=_CONFIG),
        summary=bisection.model_dump(include=_SUMMARY) | {"cause": cause, "trials": len(bisection.steps)},
        tables={
            "steps": [_row(number, step) for number, step in enumerate(bisection.steps, 1)],
            "changes": [change.plain() | {"is_cause": change.name in cause} for change in bisection.changes],
        },
    )


def _row(number: int, step: Step) -> Json:
    return {"trial": number, "tried": step.subject, **step.model_dump(exclude={"changes", "nodes"})}
