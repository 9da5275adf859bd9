"""Users' own jobs, and the report."""

from pathlib import Path
from typing import Annotated

import typer

from bakery.cli.app import command, table, this
from bakery.cli.bench import OnCluster
from bakery.cli.cluster import print_line
from bakery.core.errors import BakeryError


@command()
def run(
    experiment: Annotated[Path, typer.Argument(help="A YAML or JSON experiment file.")],
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="Launch a cluster of it instead.")
    ] = None,
    cluster: OnCluster = None,
    container_image: Annotated[str | None, typer.Option(metavar="NAME", help="The containers' image.")] = None,
    repo: Annotated[str | None, typer.Option(metavar="URL", help="Take the code from this git repository.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print each node's commands.")] = False,
) -> None:
    """Run your own job on a cluster, with caps and sampling, and archive its logs."""
    from bakery.core import redact, times
    from bakery.experiment import run as running
    from bakery.experiment.definition import load

    loaded = load(experiment, container_image, repo, image=image, cluster=cluster)
    if dry_run:
        rows = redact.data(running.preview(this.settings(), this.cloud, loaded))
        lines = (f"[{row['rank']}] {row[key]}" for key in ("container", "command") for row in rows if row[key])
        return this.show(rows, "\n".join(lines))
    record = running.run(this.settings(), this.cloud, loaded, print_line)
    steps = ([s["bandwidth"], times.human(s["seconds"]), "; ".join(s["failures"]) or "done"] for s in record["steps"])
    this.show(record, f"{table(('cap', 'time', 'outcome'), steps)}\n{record['archive']}")
    if failures := [failure for step in record["steps"] for failure in step["failures"]]:
        raise BakeryError(f"The job failed: {'; '.join(failures)}.", f"Its output is in {record['archive']}.")
    return None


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
