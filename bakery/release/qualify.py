"""`bakery qualify`: run the recipe's gates, store their verdicts, and promote what passed them all."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from bakery import aws
from bakery.audit.scanning.scanner import Scanner
from bakery.bench.run import Place
from bakery.cluster.cluster import Cluster
from bakery.core import progress
from bakery.core.errors import BadInput
from bakery.recipe.merge import Override
from bakery.recipe.model import Recipe
from bakery.registry import channels, gates, ledger, promotion, resolve, stable_policy
from bakery.registry.images import Image, order
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.stable_policy import Candidate, Run
from bakery.release import checkout, gate_choice, gate_run, retries, scan_stage
from bakery.release.gate_choice import ChosenGate
from bakery.release.gate_report import GateReport
from bakery.release.gate_run import Qualification


@dataclass(frozen=True)
class Request:
    """Which of an image's gates to run, where, and how often."""

    names: Sequence[str] = ()  # none means all
    sets: Sequence[str] = ()
    cluster: Cluster | None = None  # without one, each gate gets nodes of its own
    place: Place = field(default_factory=Place)
    if_needed: bool = False  # reuse each verdict that stands, and pay for no gate once one has failed
    with_retries: bool = False  # try an untested gate again, within the limits of `retries`
    skip_scan: bool = False  # run the gates of an image that cannot become `stable` yet


def qualify(cloud: aws.Cloud, spelling: str, request: Request, *, promote: bool = False) -> GateReport:
    """Run the image's gates.

    An image whose version the user has not named is promoted only if it was baked from this checkout's recipe.
    """
    if promote and request.skip_scan:
        raise BadInput("--skip-scan and --promote do not go together: stable needs the scan.", "Leave one out.")
    if any(Override.parse(text).path[0] == "scan" for text in request.sets):
        raise BadInput("--set cannot change `scan` here.", "Edit the recipe, or pass --skip-scan.")
    image = resolve.resolve(cloud, spelling)
    if promote:
        promotion.refuse_resumed(image)
    is_named = checkout.names_a_version(spelling, image)
    record = Record(cloud.in_region(image.home))
    run = promotion.begin_run(record, image.recipe) if promote else None
    if not is_named and promote:
        checkout.require_baked_here(record, image)
    elif not is_named:
        checkout.warn_unless_baked_here(record, image)
    report = qualify_in_run(cloud, image, gates.recipe_at_hand(image.recipe), run, request, Scanner(cloud.settings))
    for note in report.screening.notes if report.screening else ():
        progress.warn(note)
    if report.yielded:
        progress.warn(report.yielded)
    return report


def qualify_in_run(
    cloud: aws.Cloud, image: Image, recipe: Recipe | None, run: Run | None, request: Request, scanner: Scanner
) -> GateReport:
    """As `qualify`, with the gates of `recipe` if it is at hand. A pass is promoted if this is part of a `run`."""
    record, original = resolve.at_home(cloud, image.ami_id)
    candidate = gates.candidate(record, original, recipe)
    wanted = gate_choice.choose_all(record, original, recipe, candidate.verdicts, request.sets, request.names)
    report = _known_already(image, candidate, wanted, request)
    due = [chosen for chosen in wanted if chosen.name not in report.gates]
    if _reason_to_stop(report, request):
        due = []
    elif not request.skip_scan:
        scanned = scan_stage.run(record, original, recipe, scanner)
        report = replace(report, screening=scanned.screening, refusal=scanned.refusal)
        if scanned.refusal:
            return _in_order(report, wanted, request)
    due = gate_choice.ready_to_run(record, image, due, request.cluster)
    if run:
        run = replace(run, changed_gates={chosen.name: chosen.on_its_type for chosen in due if chosen.sets})

    # The last gate's nodes are ended after the promotion, since ending them may be slow or fail.
    with ExitStack() as nodes:
        for chosen in due:
            if not _reason_to_stop(report, request):
                report = _run_gate(cloud, record, candidate, chosen, request, report, nodes)
        report = _in_order(report, wanted, request)
        for warning in report.verdict.warnings:
            progress.warn(warning)
        if report.verdict.failed:
            return _with_next_steps(report, record, wanted)
        if run and report.verdict.passed:
            return _promote(report, record, original, recipe, run, scanner)
        return report


def _known_already(image: Image, candidate: Candidate, wanted: Sequence[ChosenGate], request: Request) -> GateReport:
    """The verdicts that are reused, and the last of each gate that has no tries left."""
    report = GateReport(image, {})
    if not request.if_needed:
        return report
    for chosen in wanted:
        if chosen.sets:
            continue
        if reusable := stable_policy.reusable_verdict(candidate, chosen.name):
            report = replace(report, gates={**report.gates, chosen.name: Qualification(image, reusable)})
        elif request.with_retries:
            report = _giving_up_if_due(report, candidate, chosen)
    if report.gates and (doubt := stable_policy.doubt_about_a_pass(candidate)):
        progress.warn(doubt)
    return report


def _giving_up_if_due(report: GateReport, candidate: Candidate, chosen: ChosenGate) -> GateReport:
    tries = retries.used_up(chosen.on_its_type, [*candidate.verdicts, *report.paid])
    message = retries.giving_up(report.image, tries)
    if message is None:
        return report
    last = {chosen.name: Qualification(report.image, tries[-1])}
    return replace(report, gates={**last, **report.gates}, given_up=[*report.given_up, message])


def _reason_to_stop(report: GateReport, request: Request) -> str | None:
    """Why no further gate is paid for: whatever it found, the image could not become `stable`."""
    if report.refusal:
        return "It was not run, since the image has not passed its scan."
    if report.failed_gates and request.if_needed:
        return f"It was not run, since the gate {report.failed_gates[0]} has failed."
    if report.given_up:
        return "It was not run, since another gate has no tries left."
    return None


def _run_gate(
    cloud: aws.Cloud,
    record: Record,
    candidate: Candidate,
    chosen: ChosenGate,
    request: Request,
    report: GateReport,
    nodes: ExitStack,
) -> GateReport:
    """The report with this gate's verdict. Its nodes are left in `nodes`, and those that were there are ended first."""
    for attempt in range(retries.TRIES_A_NIGHT if request.with_retries else 1):
        nodes.close()
        if attempt:
            progress.note("That decided nothing, so the gate runs again on other nodes.")
        elif chosen.has_siblings:
            progress.note(f"Running the gate {chosen.name}.")
        found = nodes.enter_context(gate_run.run(cloud, record, report.image, chosen, request.cluster, request.place))
        report = replace(report, gates={**report.gates, chosen.name: found}, paid=[*report.paid, found.verdict])
        if request.with_retries and found.verdict.verdict == "untested":
            report = _giving_up_if_due(report, candidate, chosen)
        if report.given_up or not retries.other_nodes_may_decide(found.verdict):
            break
    return report


def _in_order(report: GateReport, wanted: Sequence[ChosenGate], request: Request) -> GateReport:
    """The report in the recipe's order, with the reason for each gate that was left out."""
    found = {}
    not_run = {}
    for chosen in wanted:
        if chosen.name in report.gates:
            found[chosen.name] = report.gates[chosen.name]
        else:
            not_run[chosen.name] = str(_reason_to_stop(report, request))
    return replace(report, gates=found, not_run=not_run)


def _with_next_steps(report: GateReport, record: Record, wanted: Sequence[ChosenGate]) -> GateReport:
    """After a failure, say how to take the image off `stable`, or how to find what broke since an older `stable`."""
    image = report.image
    stable = channels.version_of(ledger.read(record, image.recipe), STABLE)
    if stable == image.version:
        progress.warn(f"{image.name} is stable, and has failed a gate. {promotion.how_to_take_off(image)}")
    if stable is None or order(stable) >= order(image.version):
        return report
    failed = [chosen for chosen in wanted if chosen.name in report.failed_gates]
    return replace(report, bisect={chosen.name: _bisect_command(image, stable, chosen) for chosen in failed})


def _bisect_command(image: Image, good: str, chosen: ChosenGate) -> str:
    words = ["bakery", "bisect", f"{image.recipe}:{good}", f"{image.recipe}:{image.version}"]
    if chosen.has_siblings:
        words += ["--gate", chosen.name]
    for text in chosen.sets:
        if "=" in text:  # the others have lost their values, which may be secrets
            words += ["--set", text]
    return shlex.join(words)


def _promote(
    report: GateReport, record: Record, image: Image, recipe: Recipe | None, run: Run, scanner: Scanner
) -> GateReport:
    run = replace(run, passed_gates=tuple(report.gates))
    reason = " ".join(report.verdict.reasons)
    try:
        promotion.promote_automatically(record, image, recipe, run, reason, scanner.scan_and_record)
    except promotion.Yielded as yielded:
        return replace(report, yielded=f"{yielded.message} {yielded.remedy}")
    return replace(report, promoted=True)
