"""Users' own jobs, and the report."""

from pathlib import Path
from typing import Annotated

import typer

from bakery.cli.app import command, table, this
from bakery.cli.bench import OnCluster
from bakery.cli.node_output import Printer
from bakery.core.errors import BakeryError
from bakery.core.files import Json


@command()
def run(
    experiment: Annotated[Path, typer.Argument(help="A YAML or JSON experiment file.")],
    image: Annotated[
        str | None,
        typer.Option("--image", metavar="IMAGE", help="Launch a cluster of this image, whatever the file names."),
    ] = None,
    cluster: OnCluster = None,
    container_image: Annotated[str | None, typer.Option(metavar="NAME", help="The containers' image.")] = None,
    repo: Annotated[str | None, typer.Option(metavar="URL", help="Take the code from this git repository.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print each node's commands.")] = False,
) -> None:
    """Run your own job on a cluster, with caps and sampling, and archive its logs."""
    from bakery.core import redact
    from bakery.experiment import run as running
    from bakery.experiment.load import load

    file = load(experiment, container_image, repo, image=image, cluster=cluster)
    if dry_run:
        _show_commands(redact.data(running.preview(this.settings(), this.cloud, file)))
        return
    record = running.run(this.settings(), this.cloud, file, Printer())
    _show_steps(record)
    failures = [failure for step in record["steps"] for failure in step["failures"]]
    if failures:
        raise BakeryError(f"The job failed: {'; '.join(failures)}.", f"Its output is in {record['archive']}.")


def _show_commands(rows: list[Json]) -> None:
    containers = [f"[{row['rank']}] {row['container']}" for row in rows if row["container"]]
    commands = [f"[{row['rank']}] {row['command']}" for row in rows if row["command"]]
    this.show(rows, "\n".join(containers + commands))


def _show_steps(record: Json) -> None:
    from bakery.core import times

    lines = []
    for step in record["steps"]:
        outcome = "; ".join(step["failures"]) if step["failures"] else "done"
        lines.append([step["bandwidth"], times.human(step["seconds"]), outcome])
    this.show(record, f"{table(('cap', 'time', 'outcome'), lines)}\n{record['archive']}")


@command()
def report(
    recipes: Annotated[list[str] | None, typer.Argument(help="Default: all that have images.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Default: report.html.")] = Path("report.html"),
    last: Annotated[int, typer.Option(min=1, metavar="N", help="Versions of each recipe. Default: 20.")] = 20,
) -> None:
    """Write one self-contained HTML page of benchmarks, bake times, channels, verdicts and diffs."""
    from bakery.core import files
    from bakery.report.page import page

    files.write_atomic(out, page(this.cloud(), recipes or (), last))
    this.show({"report": str(out)}, str(out))
