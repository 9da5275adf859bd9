"""Running a suite's repeats on a cluster, and making one result of them."""

import secrets
import statistics
import time
from dataclasses import replace
from pathlib import Path

from bakery.bench import caps, merging, suites
from bakery.bench.trial import Measurement, NodeLost, Suite, Trial
from bakery.cluster import directory
from bakery.cluster.cluster import Cluster
from bakery.cluster.health import efa
from bakery.core import lines, progress, times
from bakery.core.errors import BadInput, NoCapacity
from bakery.core.settings import Settings
from bakery.recipe.gate import Benchmark
from bakery.registry.results import Repeat, Result, SuiteSettings


def with_defaults(options: Benchmark) -> Benchmark:
    """The options with the suite's default sizes. Options that the suite cannot run with are refused."""
    suite = suites.find(options.suite)
    if options.nodes < suite.least_nodes:
        raise BadInput(f"The suite {options.suite} needs {suite.least_nodes} nodes.", "Give it more.")
    if suite.needs_gpu and options.bandwidth and options.transport != "socket":
        raise BadInput("A cap does not touch EFA traffic.", "Leave the cap out, or use the transport socket.")
    if suite.sizes is None:
        return options.model_copy(update={"min_size": None, "size": None})
    smallest, largest = suite.sizes
    return options.model_copy(update={"min_size": options.min_size or smallest, "size": options.size or largest})


def measure(settings: Settings, cluster: Cluster, options: Benchmark, own: bool = False) -> Result:
    """Run a benchmark. The raw output is on disk whatever happens.

    A cluster that is the benchmark's `own` is charged from its launch, and any other only for the run.
    """
    nodes = cluster.select()
    started = time.monotonic()
    options = with_defaults(options.model_copy(update={"nodes": len(nodes)}))
    suite = suites.find(options.suite)
    if suite.needs_gpu and not all(node.gpus for node in nodes):
        cause = f"The suite {options.suite} needs GPUs, and {cluster.name} has nodes without."
        raise BadInput(cause, "Choose a GPU type.")

    result_id = f"{times.now():%Y%m%dT%H%M%S}-{options.suite}-{secrets.token_hex(2)}"
    log = settings.home / "results" / f"{result_id}.log"
    repeats = _repeat(cluster, suite, options, log)
    # The last point, because nccl-tests rounds a size down to what divides among the ranks.
    values = [repeat.points[-1]["bandwidth"] for repeat in repeats if repeat.points and not repeat.problems]
    problems = _problems(suite, repeats, values)

    state = cluster.found
    is_launched = state.lease is not None  # and not adopted
    if own:
        cost = cluster.cost()
    else:
        cost = directory.cost(cluster.cloud if is_launched else None, state, time.monotonic() - started)
    return Result(
        id=result_id,
        when=times.iso(),
        suite=options.suite,
        image=state.image,
        ami_id=state.ami_id,
        region=cluster.cloud.region if is_launched else None,
        zone=state.zone,
        local=is_launched and cluster.cloud.is_local,
        instance_type="+".join(dict.fromkeys(node.instance_type for node in nodes)),
        nodes=len(nodes),
        num_gpus=sum(node.gpus for node in nodes),
        settings=_settings(suite, options),
        transport=repeats[-1].facts.get("transport"),
        unit=suite.unit,
        value=statistics.median(values) if values and not problems else None,
        values=values,
        points=merging.median_points(point for repeat in repeats for point in repeat.points),
        repeats=[Repeat.model_validate(repeat.facts) for repeat in repeats],
        problems=problems,
        cost=cost,
        log=str(log),
    )


def _repeat(cluster: Cluster, suite: Suite, options: Benchmark, log: Path) -> list[Measurement]:
    """Run the suite as often as asked, but stop at the first repeat that has a problem."""
    log.parent.mkdir(parents=True, exist_ok=True)
    repeats = []
    with (
        log.open("w", buffering=1) as output,
        progress.step(f"Run {options.suite}"),
        caps.capped(cluster, options.bandwidth),
    ):
        trial = Trial(cluster, options, lambda line: lines.log(line, output))
        for number in range(1, options.repeats + 1):
            progress.detail(f"Repeat {number} of {options.repeats}")
            try:
                repeats.append(_counting_efa(suite, trial))
            except NodeLost as error:
                if why := cluster.taken_away():
                    raise NoCapacity(f"The benchmark was cut short: {why}.", f"Run it again. Output: {log}") from None
                repeats.append(Measurement([], [str(error)]))
            if repeats[-1].problems:
                break
    return repeats


def _counting_efa(suite: Suite, trial: Trial) -> Measurement:
    """Measure once, and add the bytes that each node moved over EFA meanwhile."""
    cluster = trial.cluster
    if len(cluster.nodes) < 2:
        return suite.measure(trial)
    before = efa.read(cluster.fleet, cluster.nodes)
    measured = suite.measure(trial)
    after = efa.read(cluster.fleet, cluster.nodes)
    moved = [efa.bytes_moved(before[node], after[node]) for node in cluster.nodes]
    return replace(measured, facts=measured.facts | {"efa_bytes": moved})


def _problems(suite: Suite, repeats: list[Measurement], values: list[float | None]) -> list[str]:
    if repeats[-1].problems:
        return repeats[-1].problems
    if suite.figure_is_optional and not values:
        return []
    if suite.figure_is_optional and len(values) < len(repeats):
        return [f"The command printed a figure in only {len(values)} of its {len(repeats)} runs."]
    if len(values) < len(repeats) or any(value is None or value < 0 for value in values):
        return ["The suite printed no figure."]
    return []


def _settings(suite: Suite, options: Benchmark) -> SuiteSettings:
    given = options.model_dump()
    settings = {name: given[name] for name in ("size", "bandwidth", *suite.settings)}
    if options.transport == "socket":  # asking for EFA is the same as leaving NCCL to choose it
        settings["transport"] = "socket"
    return SuiteSettings.model_validate(settings)
