"""Benchmarks and the gate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bakery.cli import cluster as clusters
from bakery.cli.app import Image, app, command, group, this
from bakery.cli.baking import Sets
from bakery.cli.cluster import InstanceType, Reservation, Spot, Zone
from bakery.core.errors import BadInput, BakeryError, NoCapacity

bench = group("Run benchmarks and read their logs.", app, "bench")

OnCluster = Annotated[str | None, typer.Option(metavar="NAME", help="Use this cluster, and leave it running.")]
_LARGEST_LOG = 512 << 20
_GPUDIRECT = {True: "yes", False: "no", None: "unknown"}
_EXIT_CODES = {"passed": 0, "failed": BakeryError.exit_code, "untested": NoCapacity.exit_code}


@command(bench, "run")
def run_suite(
    suite: Annotated[str, typer.Argument(help="nccl, iperf3, mpi, fabric, torch or command.")],
    image: Annotated[
        str | None,
        typer.Option("--image", metavar="IMAGE", help="Launch a cluster of this image, and end it afterwards."),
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
        Literal["efa", "socket"] | None,
        typer.Option(help="For nccl: use this network, or fail. Default: what NCCL chooses."),
    ] = None,
    streams: Annotated[int | None, typer.Option(metavar="N", help="For iperf3. Default: 4.")] = None,
    seconds: Annotated[int | None, typer.Option(metavar="N", help="For iperf3. Default: 5.")] = None,
    bandwidth: Annotated[str | None, typer.Option(metavar="RATE", help="Cap each node, such as 200mbit.")] = None,
    env: Annotated[str | None, typer.Option(metavar="NAME", help="For torch and command: a conda env.")] = None,
    command: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="For command: a script of this folder with its arguments, or a command of the image."
        ),
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="TIME", help="For command: the limit of one run. Default: 30m.")
    ] = None,
    zone: Zone = None,
    spot: Spot = False,
    capacity_reservation: Reservation = None,
) -> None:
    """Run a suite, draw its curve, and record the result with the image and in W&B."""
    from bakery.bench import curve, run
    from bakery.bench.measure import with_defaults
    from bakery.core.validation import validate
    from bakery.recipe.gate import Benchmark
    from bakery.registry import resolve

    flags = {
        "suite": suite,
        "instance_type": instance_type,
        "nodes": nodes,
        "size": size,
        "min_size": min_size,
        "repeats": repeats,
        "collective": collective,
        "transport": transport,
        "streams": streams,
        "seconds": seconds,
        "bandwidth": bandwidth,
        "env": env,
        "command": command,
        "timeout": timeout,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    options = with_defaults(validate(Benchmark, given, lambda path: "", "Correct that option."))
    if cluster and not image:
        result = run.on_cluster(this.settings(), clusters.find(cluster), options)
    elif image and not cluster:
        cloud = this.cloud()
        place = run.Place(zone, spot, capacity_reservation)
        result = run.on_image(cloud, resolve.resolve(cloud, image), options, place)
    else:
        raise BadInput("A benchmark needs one place to run.", "Pass either --image or --cluster.")
    this.show(result.plain(), curve.of_result(result))
    if result.problems:
        raise BakeryError(" ".join(result.problems), f"Output: {result.log}")


@command(bench)
def parse(log: Annotated[Path, typer.Argument(help="Text or JSON from nccl-tests; - for standard input.")]) -> None:
    """Read an nccl-tests log: its rows, whether it finished, its transport, and whether it used GPUDirect."""
    from bakery.bench import curve, nccl_log
    from bakery.core import files

    source = Path("/dev/stdin") if str(log) == "-" else log
    parsed = nccl_log.parse(files.read_text(source, _LARGEST_LOG, lenient=True))
    points = [{"size": row["size"], "bandwidth": row["busbw"], "latency_us": row["time"]} for row in parsed.rows]
    closing = f"{len(points)} rows, average bus bandwidth {parsed.avg_busbw}, transport {parsed.transport}"
    closing += f", GPUDirect {_GPUDIRECT[parsed.gpudirect]}"
    this.show(parsed.summary(), f"{curve.draw(points, 'GB/s')}\n{closing}" if points else "")
    if problems := parsed.problems():
        raise BakeryError(f"{log}: {' '.join(problems)}", "Check that it is the whole output of a run that ended well.")


@command()
def qualify(
    image: Image,
    promote: Annotated[
        bool, typer.Option("--promote", help="Move stable on a pass, unless it has moved since or is newer.")
    ] = False,
    cluster: OnCluster = None,
    zone: Zone = None,
    spot: Spot = False,
    capacity_reservation: Reservation = None,
    sets: Sets = None,
    if_needed: Annotated[
        bool, typer.Option("--if-needed", help="Reuse each verdict that stands, and run no gate after a failure.")
    ] = False,
    gate: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run only this gate; may be repeated. Default: all.")
    ] = None,
    skip_scan: Annotated[
        bool, typer.Option("--skip-scan", help="Run the gates even if `scan` blocks the image. Not with --promote.")
    ] = False,
) -> None:
    """Run the recipe's gates on an image. Exits 0 if it passed, 1 if it failed, 3 if it could not be tested."""
    from bakery.bench.run import Place
    from bakery.cli import gate_text
    from bakery.release.qualify import Request
    from bakery.release.qualify import qualify as qualify_image

    nodes = clusters.find(cluster) if cluster else None
    place = Place(zone, spot, capacity_reservation)
    request = Request(gate or (), sets or (), nodes, place, if_needed, skip_scan=skip_scan)
    report = qualify_image(this.cloud(), image, request, promote=promote)
    this.show(report.summary(), gate_text.of_report(report))
    raise typer.Exit(_EXIT_CODES[report.verdict.verdict])
