"""A bisection as the user asks for it, and the judge that follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bakery import aws
from bakery.bench import suites
from bakery.bench.measure import with_defaults
from bakery.bench.run import Place
from bakery.core import progress
from bakery.core.errors import BadInput, NoCapacity
from bakery.core.validation import validate
from bakery.recipe.gate import Benchmark
from bakery.registry import gate_scripts, gates
from bakery.registry.stable_policy import Candidate
from bakery.registry.verdicts import Verdict
from bakery.release import gate_choice
from bakery.release.bisect.judges import ByCommand, ByGate, Judge
from bakery.release.bisect.span import Span
from bakery.release.gate_choice import ChosenGate


@dataclass(frozen=True)
class Request:
    """The arguments and options of `bakery bisect`. One that was not given is None."""

    good: str
    bad: str
    command: str | None = None
    nodes: int | None = None
    instance_type: str | None = None
    timeout: str | None = None
    env: str | None = None
    gate: str | None = None
    sets: Sequence[str] = ()
    place: Place = field(default_factory=Place)
    max_bakes: int | None = None
    release_nodes: bool = False
    restart: bool = False


def judge_for(cloud: aws.Cloud, request: Request, span: Span) -> Judge:
    """The request's command, or else the gate that it names or that BAD has failed."""
    if request.command is None:
        return _by_gate(cloud, request, span)
    if request.gate or request.sets:
        raise BadInput("--command judges in place of a gate.", "Leave out either it, or --gate and --set.")
    given = {"suite": "command", "command": request.command, "nodes": 1, **_command_options(request)}
    options = validate(Benchmark, given, lambda path: "", "Correct that option.")
    if options.command and options.command.lacks_its_script:
        progress.warn(f"This folder has no {options.command.program}, so it has to be in the images' home folder.")
    return ByCommand(options)


def _command_options(request: Request) -> dict[str, object]:
    options = {name: getattr(request, name) for name in ("nodes", "instance_type", "timeout", "env")}
    return {name: value for name, value in options.items() if value is not None}


def _by_gate(cloud: aws.Cloud, request: Request, span: Span) -> ByGate:
    if name := next(iter(_command_options(request)), None):
        cause = f"--{name.replace('_', '-')} is for --command, and a gate has its own."
        raise BadInput(cause, f"--set gate.{name}=VALUE changes the gate for this bisection.")
    chosen = _choose_gate(request, span)
    # The local cloud's nodes are all containers, and there a launch has a default type of its own.
    gate = chosen.gate if cloud.is_local and not request.place.capacity_reservation else chosen.on_its_type
    with_defaults(gate)  # raises for options that the suite cannot run with
    if suites.find(gate.suite).needs_gpu and cloud.is_local:
        cause = f"The suite {gate.suite} needs GPUs, and the local cloud has none."
        raise NoCapacity(cause, "Run it on AWS, or give a --command.")
    return ByGate(chosen.name, gate_scripts.restored(span.record, span.bad.recipe, gate))


def _choose_gate(request: Request, span: Span) -> ChosenGate:
    """The gate that BAD has failed, also if `qualify --set` shaped it. Otherwise there has to be only one."""
    recipe = gates.recipe_at_hand(span.bad.recipe)
    bad = gates.candidate(span.record, span.bad, recipe)
    failures = _failures(bad)
    name = request.gate or next(iter(failures), None)
    failure = failures.get(name) if name else None
    if name and failure and failure.overridden and not request.sets and (as_it_ran := failure.given_by()):
        progress.note(f"{bad.name} failed a gate that --set had changed, so the same one judges here.")
        return ChosenGate(as_it_ran, None, name=name)
    if not bad.gates and not request.sets:
        cause = f"The recipe {bad.recipe} has no gate to judge by."
        raise BadInput(cause, "Give a --command that exits 0 on a good image.")
    return gate_choice.choose(span.record, span.bad, recipe, bad.verdicts, request.sets, name)


def _failures(image: Candidate) -> dict[str, Verdict]:
    """The image's failure of each gate as it is now, or else of the form in which that gate last ran."""
    failures: dict[str, Verdict] = {}
    for name in image.gate_names:
        for verdict in (image.verdict_for(name), image.newest_under(name)):
            if verdict and verdict.failed:
                failures.setdefault(name, verdict)
    return failures
