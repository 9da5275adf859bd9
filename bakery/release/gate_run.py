"""One run of one gate: find or launch its nodes, examine the image, and store the verdict."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from bakery import aws
from bakery.bake import image_diff
from bakery.bench import run as benchmark
from bakery.bench.measure import with_defaults
from bakery.bench.run import Place
from bakery.checks import stored
from bakery.cluster.cluster import Cluster
from bakery.core import progress, times
from bakery.core.errors import BakeryError, NoCapacity
from bakery.recipe.gate import Gate
from bakery.registry import details, ledger, resolve, verdicts
from bakery.registry.diff import Diff
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict
from bakery.release import baselines, blame, examination, wandb_run
from bakery.release.examination import Findings
from bakery.release.gate_choice import ChosenGate
from bakery.release.judge import Judgement
from bakery.remote.fleet import NodeFailure


@dataclass(frozen=True)
class Qualification:
    """What one gate found."""

    image: Image
    verdict: Verdict
    measured: Result | None = None  # None if the verdict is an earlier one, or nothing could be measured
    diff: Diff | None = None  # against `stable`, if the gate has just failed


@contextmanager
def run(
    cloud: aws.Cloud, record: Record, image: Image, chosen: ChosenGate, cluster: Cluster | None, place: Place
) -> Iterator[Qualification]:
    """Yield once the verdict is stored. The nodes are ended after the block, since that may be slow or fail."""
    gate = chosen.gate
    # The local cloud's nodes are all containers, and there a launch has a default type of its own.
    options = with_defaults(gate if cloud.is_local and not place.capacity_reservation else chosen.on_its_type)
    checks = stored.for_gate(record, image.recipe, image.version)
    baselines.require_readable(record, image.recipe)
    stable, why_not_stable = _stable(cloud, record, image, gate)
    # W&B comes after the teardown, however that ends, so that no GPU waits for an upload.
    with ExitStack() as after_teardown, ExitStack() as teardown:
        nodes = None
        try:
            with aws.explained():
                if cluster:
                    nodes = cluster
                    cluster.select()  # refuses one that has lost a node, or whose key is elsewhere
                    teardown.enter_context(cluster.borrowed())
                else:
                    # The wait for the GPUs is part of the health check, which can ask whose fault a failure is.
                    launch = benchmark.own_cluster(cloud, image, options, place, await_gpus=False, at_warm_rate=True)
                    nodes = teardown.enter_context(launch)
                history = partial(baselines.read, record, image)
                findings = examination.examine(nodes, gate, image, stable, checks, baselines=history, own=not cluster)
        except NoCapacity as error:
            cost = nodes.cost() if nodes and not cluster else None  # of nodes that were taken away part-way
            findings = Findings(Judgement("untested", [error.message], untested_by="capacity"), cost=cost)
        except NodeFailure as error:
            findings = Findings(blame.of_a_launch(error.message, error.ranks, gate.nodes))
        if findings.result:
            benchmark.keep(record, findings.result)
        verdict = _verdict(findings, chosen, cloud.caller, why_not_stable)
        verdicts.add(record, image.recipe, image.version, verdict)
        progress.note(f"The verdict on {image.name} is stored: {verdict.verdict}.")
        after_teardown.callback(wandb_run.record, cloud.settings, image, findings.result, verdict)
        changes = _diff_against_stable(record, image) if verdict.failed else None
        yield Qualification(image, verdict, findings.result, changes)


def _stable(cloud: aws.Cloud, record: Record, image: Image, gate: Gate) -> tuple[Image | None, list[str]]:
    """The image that is `stable`, to try on the gate's nodes. If it is not in their region, a warning instead."""
    target = ledger.read(record, image.recipe).target(STABLE)
    if target is None or gate.compare == "stored":
        return None, []
    try:
        return resolve.resolve(cloud, f"{image.recipe}:{target.version}"), []
    except BakeryError as error:
        return None, [f"Stable could not be tried on the same nodes, so only its stored figure counts. {error.message}"]


def _verdict(findings: Findings, chosen: ChosenGate, who: str, warnings: list[str]) -> Verdict:
    judgement = findings.judgement
    result = findings.result
    reasons = list(judgement.reasons)
    if chosen.sets:  # for whoever reads the history
        reasons.append(f"The gate was changed by --set {' '.join(chosen.sets)}.")
    verdict = Verdict(
        verdict=judgement.status,
        reasons=reasons,
        warnings=[*warnings, *judgement.warnings],
        proves_efa=judgement.proves_efa,
        when=times.iso(),
        who=who,
        gate=chosen.gate.model_dump(exclude_none=True),
        value=result.value if result else None,
        unit=result.unit if result else None,
        cost=findings.cost,
        result=result.id if result else None,
        overridden=bool(chosen.sets),
        checks=findings.checks,
        comparison=judgement.comparison,
        health=findings.health,
        cause=judgement.cause,
    )
    return verdict.model_copy(update=chosen.verdict_keys())


def _diff_against_stable(record: Record, image: Image) -> Diff | None:
    with suppress(BakeryError):  # there may be no `stable` yet
        stable = details.find_manifest(record.cloud, f"{image.recipe}:{STABLE}")
        if stable.manifest.version != image.version:
            failed = record.manifest(image.recipe, image.version)
            return image_diff.compare(stable.record, stable.manifest, record, failed)
    return None
