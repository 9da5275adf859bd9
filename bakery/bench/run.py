"""`bakery bench run`: find or launch nodes, measure, and keep the result."""

import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bakery import aws, tracking
from bakery.bench import suites, wandb_run
from bakery.bench.measure import measure, with_defaults
from bakery.cluster import model
from bakery.cluster.cluster import Cluster
from bakery.core import excerpts, files, redact
from bakery.core.errors import NoCapacity
from bakery.core.settings import Settings
from bakery.recipe.gate import Benchmark
from bakery.registry import details, resolve, results, trial_images
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.registry.results import Result


@dataclass(frozen=True)
class Place:
    """Where to launch a benchmark's own cluster."""

    zone: str | None = None
    spot: bool = False
    capacity_reservation: str | None = None


def on_cluster(settings: Settings, cluster: Cluster, options: Benchmark) -> Result:
    """Run a benchmark on a cluster that exists, and leave it running."""
    record = None
    if cluster.found.image and not trial_images.is_name_of_one(cluster.found.image):
        record = details.find_manifest(cluster.cloud, cluster.found.image).record
    result = measure(settings, cluster, options)
    keep(record, result)
    tracking.record(settings, wandb_run.of(result))
    return result


def on_image(cloud: aws.Cloud, image: Image, options: Benchmark, place: Place) -> Result:
    """Run a benchmark on a cluster of its own, and end that."""
    with own_cluster(cloud, image, with_defaults(options), place) as cluster:
        result = measure(cloud.settings, cluster, options, own=True)
        # Before the nodes are ended, which may be slow or fail.
        keep(Record(cloud.in_region(image.home)), result)
    tracking.record(cloud.settings, wandb_run.of(result))
    return result


@contextmanager
def own_cluster(
    cloud: aws.Cloud,
    image: Image,
    options: Benchmark,
    place: Place,
    await_gpus: bool = True,
    at_warm_rate: bool = False,
) -> Iterator[Cluster]:
    """A cluster of the image for one benchmark, which is ended after the block."""
    if suites.find(options.suite).needs_gpu and cloud.is_local:
        raise NoCapacity(f"The suite {options.suite} needs GPUs, and the local cloud has none.", "Run it on AWS.")
    spec = model.ClusterSpec(
        f"bench-{secrets.token_hex(4)}",
        image.ami_id,
        model.groups(options.nodes, options.instance_type, ()),
        ttl=_time_limit(options),
        zone=place.zone,
        spot=place.spot,
        capacity_reservation=place.capacity_reservation,
        await_gpus=await_gpus,
        at_warm_rate=at_warm_rate,
    )
    with Cluster.up(cloud, spec) as cluster:
        yield cluster


def _time_limit(options: Benchmark) -> str:
    """Two hours, and on top of them all the time that a user's command may take."""
    if options.command is None:
        return "2h"
    return f"{120 + math.ceil(options.repeats * options.timeout_seconds / 60)}m"


def keep(record: Record | None, result: Result) -> None:
    """Store a new result beside its log, and in its image's record. Adopted hosts and trial images have none."""
    log = Path(result.log)
    files.write_atomic(log.with_suffix(".json"), redact.document(files.dump_versioned(result.plain())))
    if record and result.image:
        recipe, version = resolve.split(result.image)
        results.add(record, recipe, version, result, excerpts.of_log(log))
