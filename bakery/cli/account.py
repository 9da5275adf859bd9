"""Commands that set things up."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from bakery.cli.app import command, this


@command()
def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
    name: Annotated[str, typer.Option(help="The first recipe's name.")] = "my-image",
    source: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the workflows get bakery: git+https://...")
    ] = None,
) -> None:
    """Give a project a first recipe, settings, workflows and the AWS template. Overwrites nothing."""
    from bakery.project import init as starting

    outcomes = starting.init(folder, name, this.flags.get("region"), source)
    lines = [f"{outcome} {path}" for path, outcome in outcomes.items()]
    rows = [{"path": str(path), "outcome": outcome} for path, outcome in outcomes.items()]
    lines.append(f"Next: bakery build {name} --local")
    lines.append("Before the nightly workflow first runs: bakery lock --all, and commit bakery.lock")
    this.show(rows, "\n".join(lines))


@command()
def doctor() -> None:
    """Check the tools, and the AWS account or with --local this machine. Gives the fix for each problem."""
    from bakery.project import doctor as examining

    findings = examining.examine(this.settings(), this.cloud)
    lines = [f"{f.status:8}{f.check}: {f.detail}" + (f"\n        fix: {f.fix}" if f.fix else "") for f in findings]
    this.show([asdict(finding) for finding in findings], "\n".join(lines))
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(1)
