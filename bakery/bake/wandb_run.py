"""A bake as a run in Weights & Biases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bakery import tracking
from bakery.checks.model import count_by_status
from bakery.core import files
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.registry.manifest import BuilderMachine, CheckEntry, Draft, Manifest, Timings

_CONFIG_KEYS = (
    "recipe",
    "version",
    "fingerprint",
    "os",
    "arch",
    "base",
    "resolved_recipe",
    "client",
    "region",
    "local",
)


@dataclass(frozen=True)
class Measurements:
    """What a bake found out, as far as it came."""

    timings: Timings
    cost: float | None
    checks: Sequence[CheckEntry] = ()
    builder: BuilderMachine | None = None


def record_image(settings: Settings, manifest: Manifest, log: str) -> None:
    """Log a bake that made an image, with the image as an artifact."""
    measurements = Measurements(manifest.timings, manifest.cost, manifest.checks, manifest.builder)
    run = _run(manifest, measurements, log, ami_id=manifest.ami_id)
    tracking.record(settings, replace(run, artifact=_artifact(manifest)))


def record_failure(settings: Settings, draft: Draft, measurements: Measurements, log: str, error: str) -> None:
    """Log a bake that failed or was interrupted."""
    tracking.record(settings, _run(draft, measurements, log, error=error))


def _run(
    draft: Draft, measurements: Measurements, log: str, ami_id: str | None = None, error: str | None = None
) -> tracking.Run:
    plain = draft.plain()
    config = {key: plain[key] for key in _CONFIG_KEYS} | {
        "ami_id": ami_id,
        "builder": measurements.builder.plain() if measurements.builder else None,
        "instance_type": draft.resolved_recipe.builder.instance_type,
        "versions": draft.component_versions(),
        "resumed": draft.resumed,
        "git_commit": draft.git.commit if draft.git else None,
        "parent": _parent_name(draft),
    }
    stages = measurements.timings.plain()
    roles = stages.pop("roles")
    summary = {
        "status": "failed" if error else "ready",
        "error": error,
        "cost_usd": measurements.cost,
        **{f"seconds/{stage}": seconds for stage, seconds in stages.items()},
        **{f"role_seconds/{role}": seconds for role, seconds in roles.items()},
        **{f"checks/{status}": count for status, count in count_by_status(measurements.checks).items()},
    }
    return tracking.Run(
        job_type="bake",
        name=draft.name,
        group=draft.recipe,
        config=config,
        summary=summary,
        tables={"checks": [check.plain() for check in measurements.checks]},
        texts={"build.log": log},
        failed=bool(error),
    )


def _artifact(manifest: Manifest) -> Json:
    return {
        "name": manifest.recipe,
        "type": "ami",
        "aliases": [manifest.version],
        "metadata": {
            "ami_id": manifest.ami_id,
            "region": manifest.region,
            "fingerprint": manifest.fingerprint,
            "parent": _parent_name(manifest),
            "parent_ami_id": manifest.parent.ami_id if manifest.parent else None,
        },
        "texts": {"manifest.json": files.dump_versioned(manifest.plain())},
    }


def _parent_name(draft: Draft) -> str | None:
    return f"{draft.parent.recipe}:{draft.parent.version}" if draft.parent else None
