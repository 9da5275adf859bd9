"""Benchmarks and the gate."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from bakery.cli import cluster as clusters
from bakery.cli.app import Image, app, command, group, this
from bakery.cli.baking import Sets
from bakery.cli.cluster import InstanceType, Reservation, Spot, Zone
from bakery.core.errors import BadInput, BakeryError, NoCapacity
from bakery.core.files import Json

bench = group("Run benchmarks and read their logs.", app, "bench")

OnCluster = Annotated[str | None, typer.Option(metavar="NAME", help="Use this cluster, and leave it running.")]
_LARGEST_LOG = 512 << 20
_GPUDIRECT = {True: "yes", False: "no", None: "unknown"}


@command(bench, "run")
def run_suite(
    suite: Annotated[str, typer.Argument(help="nccl, iperf3, mpi, fabric or torch.")],
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="Launch a cluster of it, then end it.")
    ] = None,
    cluster: OnCluster = None,
    nodes: Annotated[int | None, typer.Option(metavar="N", help="Default: 2.")] = None,
    instance_type: InstanceType = None,
    size: Annotated[
        str | None, typer.Option("--size", "--max-size", metavar="SIZE", help="The largest message.")
    ] = None,
    min_size: Annotated[str | None, typer.Option(metavar="SIZE", help="The smallest message.")] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="The median of these counts. Default: 1.")] = 1,
    collective: Annotated[str | None, typer.Option(metavar="NAME", help="For nccl. Default: all_reduce.")] = None,
    transport: Annotated[
        Literal["efa", "socket"] | None, typer.Option(help="For nccl: efa or socket, or fail.")
    ] = None,
    streams: Annotated[int | None, typer.Option(metavar="N", help="For iperf3. Default: 4.")] = None,
    seconds: Annotated[int | None, typer.Option(metavar="N", help="For iperf3. Default: 5.")] = None,
    bandwidth: Annotated[str | None, typer.Option(metavar="RATE", help="Cap each node, such as 200mbit.")] = None,
    env: Annotated[str | None, typer.Option(metavar="NAME", help="For torch: its conda env.")] = None,
    zone: Zone = None,
    spot: Spot = False,
    capacity_reservation: Reservation = None,
) -> None:
    """Run a suite, draw its curve, and record the result with the image and in W&B."""
    given = dict(locals())
    from bakery.bench import curve, results
    from bakery.core.validation import validate
    from bakery.recipe.gate import Benchmark
    from bakery.registry import resolve

    chosen = {name: given[name] for name in Benchmark.model_fields if given[name] is not None}
    options = results.completed(validate(Benchmark, chosen, lambda path: "", "Correct that option."))
    if cluster and not image:
        result = results.on_cluster(this.settings(), clusters.find(cluster), options)
    elif image and not cluster:
        cloud = this.cloud()
        place = results.Place(zone, spot, capacity_reservation)
        result = results.on_image(cloud, resolve.resolve(cloud, image), options, place)
    else:
        raise BadInput("A benchmark needs one place to run.", "Pass either --image or --cluster.")
    this.show(result, curve.of_result(result))
    if result["problems"]:
        raise BakeryError(" ".join(result["problems"]), f"Output: {result['log']}")


@command(bench)
def parse(log: Annotated[Path, typer.Argument(help="Text or JSON from nccl-tests; - for standard input.")]) -> None:
    """Read an nccl-tests log: its rows, whether it finished, its transport, and whether it used GPUDirect."""
    from bakery.bench import curve, nccl_log
    from bakery.core import files

    parsed = nccl_log.parse(files.read_text(Path("/dev/stdin") if str(log) == "-" else log, _LARGEST_LOG, lenient=True))
    points = [{"size": row["size"], "bandwidth": row["busbw"], "latency_us": row["time"]} for row in parsed.rows]
    closing = f"{len(points)} rows, average bus bandwidth {parsed.avg_busbw}, transport {parsed.transport}"
    closing += f", GPUDirect {_GPUDIRECT[parsed.gpudirect]}"
    this.show(parsed.summary(), f"{curve.draw(points, 'GB/s')}\n{closing}" if points else "")
    if problems := parsed.problems():
        raise BakeryError(f"{log}: {' '.join(problems)}", "Check that it is the whole output of a run that ended well.")


def _check_lines(checks: list[Json]) -> list[str]:
    """The counts of the image's checks on the gate's nodes, then each one that failed."""
    if not checks:
        return []
    counts = Counter(check["status"] for check in checks)
    lines = [
        f"Checks on the nodes: {counts['passed']} passed, {counts['failed']} failed, {counts['untested']} untested"
    ]
    for check in checks:
        if check["status"] == "failed":
            lines.append(f"  rank {check['rank']}: {check['role']}: {check['name']}: {check['detail']}")
    return lines


@command()
def qualify(
    image: Image,
    promote: Annotated[
        bool, typer.Option("--promote", help="Move stable on a pass, unless it was rolled back.")
    ] = False,
    cluster: OnCluster = None,
    zone: Zone = None,
    spot: Spot = False,
    capacity_reservation: Reservation = None,
    set: Sets = None,
    if_needed: Annotated[bool, typer.Option("--if-needed", help="Reuse a passed or failed verdict.")] = False,
) -> None:
    """Run the recipe's gate on an image. Exits 0 if it passed, 1 if it failed, 3 if it could not be tested."""
    from bakery.bench import curve, results
    from bakery.registry import diff, resolve
    from bakery.release import gate

    cloud = this.cloud()
    found, place = resolve.resolve(cloud, image), results.Place(zone, spot, capacity_reservation)
    nodes = clusters.find(cluster) if cluster else None
    outcome = gate.qualify(cloud, found, set or (), nodes, place, promote=promote, again=not if_needed)
    lines = [curve.of_result(outcome["measured"])] if outcome["measured"] else []
    lines += _check_lines(outcome.get("checks") or [])
    lines += [f"{found.name}: {outcome['verdict']}", *(f"  {reason}" for reason in outcome["reasons"])]
    if outcome["diff"]:
        lines.append(diff.text(outcome["diff"]))
    elif outcome["promoted"]:
        lines.append(f"{found.recipe}:stable is {found.version}")
    this.show(outcome, "\n".join(lines))
    raise typer.Exit(
        {"passed": 0, "failed": BakeryError.exit_code, "untested": NoCapacity.exit_code}[outcome["verdict"]]
    )
