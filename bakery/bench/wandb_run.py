"""A benchmark's result as a run in W&B."""

import statistics
from pathlib import Path

from bakery import tracking
from bakery.core import excerpts, units
from bakery.core.files import Json
from bakery.registry import resolve, trial_images
from bakery.registry.results import Result

# The sizes that existing charts have keys for.
_CHARTED = ("64K", "1M", "16M", "64M", "256M", "1G", "2G", "4G")
_CONFIG = {"suite", "image", "ami_id", "instance_type", "region", "zone", "nodes", "num_gpus", "settings", "local"}
_SUMMARY = {"value", "unit", "transport", "problems", "cost"}


def of(result: Result) -> tracking.Run:
    """The run for a result that was just measured, whose log is still a file on this machine."""
    group = "adopted"
    artifact = None
    if result.image and trial_images.is_name_of_one(result.image):
        group = "trials"
    elif result.image:
        group, version = resolve.split(result.image)
        artifact = f"{group}:{version}"
    summary = result.model_dump(include=_SUMMARY) | _bandwidths(result)
    return tracking.Run(
        job_type="bench",
        name=f"{result.suite} {result.image or 'on adopted hosts'}",
        group=group,
        config=result.model_dump(include=_CONFIG) | {"artifact": artifact},
        history=[{key: value for key, value in summary.items() if isinstance(value, float)}],
        summary=summary,
        tables={"points": [point.plain() for point in result.points]},
        texts={"output.log": excerpts.of_log(Path(result.log))},
        failed=bool(result.problems),
    )


def _bandwidths(result: Result) -> Json:
    """A collective's figures under the keys that existing charts use."""
    figures: Json = {}
    for point in result.points:
        if point.size is None or point.algbw is None:
            continue
        size = units.size_text(point.size)
        if size in _CHARTED:
            figures[f"algbw_{size}"] = point.algbw
            figures[f"busbw_{size}"] = point.bandwidth
    averages = [repeat.avg_busbw for repeat in result.repeats if repeat.avg_busbw is not None]
    if averages:
        figures["avg_bw"] = statistics.median(averages)
    return figures
