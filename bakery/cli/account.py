"""The commands that set up a project and examine its account."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from bakery.cli.app import command, this
from bakery.core.errors import BakeryError


@command()
def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
    name: Annotated[
        str | None, typer.Option(help="The first recipe's name. Default: my-image, unless the project has a recipe.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the workflows get bakery: git+https://...")
    ] = None,
) -> None:
    """Give a project a first recipe, settings, workflows and the AWS template. Overwrites nothing."""
    from bakery.project.init import create_project, default_name

    if name is None:
        name = default_name(folder)
    outcomes = create_project(folder, name, this.flags.get("region"), source)
    lines = [f"{outcome} {path}" for path, outcome in outcomes.items()]
    rows = [{"path": str(path), "outcome": outcome} for path, outcome in outcomes.items()]
    lines.append(f"Next: bakery build {name} --local")
    lines.append("Before the nightly workflow first runs: bakery lock --all, and commit bakery.lock")
    this.show(rows, "\n".join(lines))


@command()
def doctor() -> None:
    """Check the tools, and the AWS account or with --local this machine. Gives the fix for each problem."""
    from bakery.project.doctor import examine

    diagnoses = examine(this.settings(), this.cloud)
    this.show([asdict(diagnosis) for diagnosis in diagnoses], "\n".join(map(str, diagnoses)))
    if any(diagnosis.status == "problem" for diagnosis in diagnoses):
        raise typer.Exit(BakeryError.exit_code)


@command()
def restore_ledger(
    recipe: Annotated[str, typer.Argument(help="A recipe's name.")],
    start_over: Annotated[
        bool, typer.Option("--start-over", help="If no whole version is left, go on without its history.")
    ] = False,
) -> None:
    """Restore a recipe's lost or damaged ledger from the bucket's earlier versions, with what was done since."""
    from bakery.registry import recovery
    from bakery.registry.record import Record

    recovered = recovery.restore(Record(this.cloud()), recipe, start_over)
    this.show(recovered.summary(), str(recovered))
