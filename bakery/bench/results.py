"""Running a suite, and keeping its result: on this machine, in the image's record and in W&B."""

import secrets
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bakery import aws, tracking
from bakery.bench import caps, suites
from bakery.bench.trial import Measurement, NodeLost, Trial
from bakery.cluster import directory, model
from bakery.cluster.cluster import Cluster
from bakery.core import files, progress, redact, times, units
from bakery.core.errors import BadInput, NoCapacity
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.gate import Benchmark
from bakery.registry import resolve
from bakery.registry.images import Image
from bakery.registry.record import Record, folder

# The sizes that existing charts have keys for.
_CHARTED = ("64K", "1M", "16M", "64M", "256M", "1G", "2G", "4G")


@dataclass(frozen=True)
class Place:
    """Where to launch a benchmark's own cluster."""

    zone: str | None = None
    spot: bool = False
    capacity_reservation: str | None = None


def completed(options: Benchmark) -> Benchmark:
    """With the suite's defaults, or refused."""
    suite = suites.find(options.suite)
    if options.nodes < suite.least_nodes:
        raise BadInput(f"The suite {options.suite} needs {suite.least_nodes} nodes.", "Give it more.")
    if suite.needs_gpu and options.bandwidth and options.transport != "socket":
        raise BadInput("A cap does not touch EFA traffic.", "Leave the cap out, or use the transport socket.")
    least, most = suite.sizes or (None, None)
    return options.model_copy(
        update={"min_size": least and (options.min_size or least), "size": most and (options.size or most)}
    )


@contextmanager
def own_cluster(cloud: aws.Cloud, image: Image, options: Benchmark, place: Place) -> Iterator[Cluster]:
    if suites.find(options.suite).needs_gpu and cloud.is_local:
        raise NoCapacity(f"The suite {options.suite} needs GPUs, and the local cloud has none.", "Run it on AWS.")
    groups = model.groups(options.nodes, options.instance_type, ())
    spec = model.ClusterSpec(f"bench-{secrets.token_hex(4)}", image.ami_id, groups, ttl="2h", **vars(place))
    with Cluster.up(cloud, spec) as cluster:
        yield cluster


def _median_points(repeats: list[Measurement]) -> list[Json]:
    by_size: dict[int | None, list[Json]] = {}
    for point in (point for repeat in repeats for point in repeat.points if point["bandwidth"] is not None):
        by_size.setdefault(point["size"], []).append(point)
    return [
        {key: size if key == "size" else statistics.median(p[key] or 0 for p in points) for key in points[0]}
        for size, points in by_size.items()
    ]


def measure(settings: Settings, cluster: Cluster, options: Benchmark, own: bool = False) -> Json:
    """Stops at the first repeat that has a problem. The raw output is on disk whatever happens."""
    nodes, started = cluster.select(), time.monotonic()
    options, suite = completed(options.model_copy(update={"nodes": len(nodes)})), suites.find(options.suite)
    if suite.needs_gpu and not all(node.gpus for node in nodes):
        raise BadInput(
            f"The suite {options.suite} needs GPUs, and {cluster.name} has nodes without.", "Choose a GPU type."
        )
    id = f"{times.now():%Y%m%dT%H%M%S}-{options.suite}-{secrets.token_hex(2)}"
    path = settings.home / "results" / f"{id}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    repeats: list[Measurement] = []
    with (
        path.open("w", buffering=1) as raw,
        progress.step(f"Run {options.suite}"),
        caps.capped(cluster, options.bandwidth),
    ):
        trial = Trial(cluster, options, lambda line: print(redact.text(line), file=raw))
        while len(repeats) < options.repeats and not (repeats and repeats[-1].problems):
            progress.detail(f"Repeat {len(repeats) + 1} of {options.repeats}")
            try:
                repeats.append(suite.measure(trial))
            except NodeLost as error:
                if why := cluster.taken_away():
                    raise NoCapacity(f"The benchmark was cut short: {why}.", f"Run it again. Output: {path}") from None
                repeats.append(Measurement([], [str(error)]))
    # The last point, because nccl-tests rounds a size down to what divides among the ranks.
    values = [repeat.points[-1]["bandwidth"] for repeat in repeats if repeat.points and not repeat.problems]
    problems = repeats[-1].problems or ["The suite printed no figure."] * (None in values or len(values) < len(repeats))
    found = cluster.found
    return {
        "id": id,
        "when": times.iso(),
        "suite": options.suite,
        "image": found.image,
        "ami_id": found.ami_id,
        "region": cluster.cloud.region if found.lease else None,
        "zone": found.zone,
        "local": bool(found.lease) and cluster.cloud.is_local,
        "instance_type": "+".join(dict.fromkeys(node.instance_type for node in nodes)),
        "nodes": len(nodes),
        "num_gpus": sum(node.gpus for node in nodes),
        # Asking for EFA is the same as leaving NCCL to choose it.
        "settings": {name: getattr(options, name) for name in ("size", "bandwidth", *suite.settings)}
        | ({"transport": "socket"} if options.transport == "socket" else {}),
        "transport": repeats[-1].facts.get("transport"),
        "unit": suite.unit,
        "value": None if problems else statistics.median(values),
        "values": values,
        "points": _median_points(repeats),
        "repeats": [repeat.facts for repeat in repeats],
        "problems": problems,
        # A benchmark's own cluster counts from its launch.
        "cost": cluster.cost()
        if own
        else directory.cost(cluster.cloud if found.lease else None, found, time.monotonic() - started),
        "log": str(path),
    }


def conditions(result: Json) -> list[object]:
    """Two results can be compared only if these are equal. Not the transport used: a fallback must show."""
    return [result[key] for key in ("suite", "instance_type", "nodes", "settings", "local")]


def keep(settings: Settings, record: Record | None, result: Json) -> None:
    """In the record, unless the cluster was adopted and so has no image."""
    log = settings.home / "results" / f"{result['id']}.log"
    files.write_atomic(log.with_suffix(".json"), files.dump_versioned(result))
    if record:
        key = f"{folder(*resolve.split(result['image']))}/results/{result['id']}"
        record.put(f"{key}.log", log.read_text())
        record.write(f"{key}.json", result | {"log": f"s3://{record.bucket}/{key}.log"})


def stored(record: Record, recipe: str, version: str) -> list[Json]:
    """Oldest first."""
    keys = sorted(key for key in record.keys(f"{folder(recipe, version)}/results/") if key.endswith(".json"))
    return list(filter(None, map(record.read, keys)))


def as_run(settings: Settings, result: Json) -> tracking.Run:
    recipe, version = resolve.split(result["image"]) if result["image"] else ("adopted", "")
    keys = ("suite", "image", "ami_id", "instance_type", "region", "zone", "nodes", "num_gpus", "settings", "local")
    metrics = {key: result[key] for key in ("value", "unit", "transport", "problems", "cost")}
    for point in result["points"]:
        if "algbw" in point and (size := units.size_text(point["size"])) in _CHARTED:
            metrics |= {f"algbw_{size}": point["algbw"], f"busbw_{size}": point["bandwidth"]}
    if averages := [repeat["avg_busbw"] for repeat in result["repeats"] if repeat.get("avg_busbw") is not None]:
        metrics["avg_bw"] = statistics.median(averages)
    return tracking.Run(
        job_type="bench",
        name=f"{result['suite']} {result['image'] or 'on adopted hosts'}",
        group=recipe,
        config={key: result[key] for key in keys} | {"artifact": f"{recipe}:{version}" if version else None},
        history=[{key: value for key, value in metrics.items() if isinstance(value, float)}],
        summary=metrics,
        tables={"points": result["points"]},
        texts={"output.log": (settings.home / "results" / f"{result['id']}.log").read_text()},
        failed=bool(result["problems"]),
    )


def on_cluster(settings: Settings, cluster: Cluster, options: Benchmark) -> Json:
    record = resolve.manifest(cluster.cloud, cluster.found.image)[0] if cluster.found.image else None
    result = measure(settings, cluster, options)
    keep(settings, record, result)
    tracking.record(settings, as_run(settings, result))
    return result


def on_image(cloud: aws.Cloud, image: Image, options: Benchmark, place: Place) -> Json:
    with own_cluster(cloud, image, completed(options), place) as cluster:
        result = measure(cloud.settings, cluster, options, own=True)
        # Before the nodes are ended, which may be slow or fail.
        keep(cloud.settings, Record(cloud.in_region(image.home)), result)
    tracking.record(cloud.settings, as_run(cloud.settings, result))
    return result
