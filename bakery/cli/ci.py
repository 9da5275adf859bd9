"""The commands that the GitHub workflows run."""

import json
import os
import sys
from typing import Annotated

import typer

from bakery.cli.app import app, command, group, this
from bakery.cli.baking import Names
from bakery.core.errors import BakeryError, NoCapacity

ci = group("The steps of the GitHub workflows.", app, "ci")


def _append_to(variable: str, text: str) -> None:
    """Add to the file that one of GitHub's variables names. Outside a workflow there is none."""
    path = os.environ.get(variable)
    if path:
        with open(path, "a") as file:
            file.write(text)


def _annotate(message: str) -> None:
    """Show a warning on the run's page, since nobody opens the log of a job that passed."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
        print(f"::warning::{escaped}", file=sys.stderr)


def _recipe_names(arguments: list[str] | None) -> list[str]:
    """The recipes named, or else the project's. A workflow passes them as one quoted variable, which may be empty."""
    from bakery.recipe import merge

    names = " ".join(arguments or ()).split()
    if names:
        return names
    return merge.of_project()


@command(ci)
def matrix(
    recipes: Names = None,
    rehearsal: Annotated[bool, typer.Option("--rehearsal", help="Only what --local can bake here.")] = False,
) -> None:
    """Print the jobs for all recipes or the named ones, and set the step's output `jobs`."""
    from bakery.release import nightly

    jobs = json.dumps(nightly.families(_recipe_names(recipes), rehearsal))
    _append_to("GITHUB_OUTPUT", f"jobs={jobs}\n")
    print(jobs)


@command(ci)
def nightly(
    recipes: Names = None,
    qualify: Annotated[
        bool, typer.Option("--qualify", envvar="BAKERY_GPU_SPEND", help="Run gates, which launch GPU nodes.")
    ] = False,
    keep: Annotated[
        int,
        typer.Option(min=1, metavar="N", envvar="BAKERY_KEEP", help="For prune: keep the newest N images. Default: 5."),
    ] = 5,
) -> None:
    """Run build --refresh-base, qualify --promote, publish, prune and scan, and write the job's summary."""
    from bakery.core import redact
    from bakery.release import job_summary
    from bakery.release import nightly as night

    outcomes = night.run(this.cloud(), _recipe_names(recipes), qualify, keep)
    for outcome in outcomes:
        for warning in outcome.warnings:
            _annotate(redact.text(f"{outcome.recipe}: {warning}"))
    summary = redact.text(job_summary.markdown(outcomes))
    _append_to("GITHUB_STEP_SUMMARY", summary)
    # A verdict is masked by its values alone, as that of `qualify` is: a gate is no secret for being called `tokens`.
    rows = [redact.data(row) | {"verdict": row["verdict"]} for row in (outcome.summary() for outcome in outcomes)]
    this.show(rows, summary)
    if any(outcome.failed for outcome in outcomes):
        raise typer.Exit(BakeryError.exit_code)
    # A job that stays green is never looked at.
    if any(outcome.has_given_up or outcome.scans.is_untested for outcome in outcomes):
        raise typer.Exit(NoCapacity.exit_code)
