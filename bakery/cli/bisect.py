"""The command that finds the first bad version, and the change in it that matters."""

from typing import TYPE_CHECKING, Annotated

import typer

from bakery.cli.app import Yes, command, confirm, table, this
from bakery.cli.baking import Sets
from bakery.cli.cluster import InstanceType, Reservation, Spot, Zone
from bakery.core import progress
from bakery.core.errors import NoCapacity
from bakery.core.printable import printable
from bakery.core.units import dollars

if TYPE_CHECKING:
    from bakery.registry.bisections import Bisection, Step


@command()
def bisect(
    good: Annotated[str, typer.Argument(help="An image that is good, such as RECIPE:stable.")],
    bad: Annotated[str, typer.Argument(help="A later image of the same recipe that is bad.")],
    judge: Annotated[
        str | None,
        typer.Option("--command", metavar="CMD", help="Judge by this, not by a gate: exit 0 is good, 125 cannot tell."),
    ] = None,
    nodes: Annotated[int | None, typer.Option(metavar="N", help="For --command. Default: 1.")] = None,
    instance_type: InstanceType = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="TIME", help="For --command: a longer run is bad. Default: 30m.")
    ] = None,
    env: Annotated[str | None, typer.Option(metavar="NAME", help="For --command: its conda env.")] = None,
    gate: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the gate that BAD has failed.")] = None,
    sets: Sets = None,
    zone: Zone = None,
    spot: Spot = False,
    capacity_reservation: Reservation = None,
    max_bakes: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="0 finds only the version. Default: enough for two causes.")
    ] = None,
    release_nodes: Annotated[
        bool, typer.Option("--release-nodes", help="End the nodes during each bake, and launch others after it.")
    ] = False,
    restart: Annotated[bool, typer.Option("--restart", help="Forget the trials of an unfinished run.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan and its cost.")] = False,
    yes: Yes = False,
) -> None:
    """Find the first bad version, and the change in it that matters. Exits 3 if it could not tell the version."""
    from bakery.bench.run import Place
    from bakery.release.bisect import run
    from bakery.release.bisect.request import Request

    request = Request(
        good,
        bad,
        command=judge,
        nodes=nodes,
        instance_type=instance_type,
        timeout=timeout,
        env=env,
        gate=gate,
        sets=sets or (),
        place=Place(zone, spot, capacity_reservation),
        max_bakes=max_bakes,
        release_nodes=release_nodes,
        restart=restart,
    )
    cloud = this.cloud()
    plan = run.prepare(cloud, request)
    lines = [printable(line) for line in plan.lines()]
    if dry_run:
        this.show(plan.summary(), "\n".join(lines))
    else:
        for line in lines:
            progress.note(line)
    for warning in plan.warnings():
        progress.warn(warning)
    if dry_run:
        return
    question = f"Launch {plan.spec.size} of {plan.instance_type} and bisect? The cost is {dollars(plan.usual.cost)}."
    bisection = run.run(cloud, plan, lambda: confirm(question, yes or cloud.is_local))
    this.show(bisection.plain(), _text(bisection))
    if bisection.first_bad is None:
        raise typer.Exit(NoCapacity.exit_code)


def _text(bisection: "Bisection") -> str:
    rows = [[number, step.subject, _result(step), step.detail] for number, step in enumerate(bisection.steps, 1)]
    lines = [bisection.conclusion]
    lines += [f"  {change.name}: {change.good or '(none)'} -> {change.bad or '(none)'}" for change in bisection.cause]
    lines += bisection.notes
    if bisection.cost is not None:
        lines.append(f"It cost {dollars(bisection.cost)}.")
    return "\n".join([table(["trial", "tried", "result", "why"], rows), "", *map(printable, lines)])


def _result(step: "Step") -> str:
    if step.discarded:
        return f"{step.outcome} (discarded)"
    return f"{step.outcome} (control)" if step.purpose == "control" else step.outcome
