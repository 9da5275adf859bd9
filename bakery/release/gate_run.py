"""One run of one gate: find or launch its nodes, examine the image, and store the verdict."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from bakery import aws
from bakery.aws import network
from bakery.bake import image_diff
from bakery.bench import run as benchmark
from bakery.bench.measure import measure, with_defaults
from bakery.bench.run import Place
from bakery.checks import stored
from bakery.checks.stored import GateChecks
from bakery.cluster import gpu_wait, request
from bakery.cluster.cluster import Cluster
from bakery.core import progress, times
from bakery.core.errors import BakeryError, NoCapacity
from bakery.recipe.gate import Gate
from bakery.registry import details, verdicts
from bakery.registry.diff import Diff
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import NodeCheck, Verdict
from bakery.release import baselines, node_checks, wandb_run
from bakery.release.gate_choice import ChosenGate
from bakery.release.judge import Judgement, judge
from bakery.remote.fleet import NodeFailure


@dataclass(frozen=True)
class Qualification:
    """What one gate found."""

    image: Image
    verdict: Verdict
    measured: Result | None = None  # None if the verdict is an earlier one, or nothing could be measured
    diff: Diff | None = None  # against `stable`, if the gate has just failed


@dataclass(frozen=True)
class _Findings:
    judgement: Judgement
    checks: list[NodeCheck] = field(default_factory=list)
    result: Result | None = None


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
    # W&B comes after the teardown, however that ends, so that no GPU waits for an upload.
    with ExitStack() as after_teardown, ExitStack() as teardown:
        try:
            with aws.explained():
                if cluster:
                    nodes = cluster
                    _await_usable(cluster)
                else:
                    nodes = teardown.enter_context(benchmark.own_cluster(cloud, image, options, place))
                findings = _examine(record, image, gate, checks, nodes, own=cluster is None)
        except NoCapacity as error:
            findings = _Findings(Judgement("untested", [error.message], untested_by="capacity"))
        except NodeFailure as error:
            findings = _Findings(Judgement("failed", [error.message]))
        verdict = _verdict(findings, chosen, cloud.caller)
        verdicts.add(record, image.recipe, image.version, verdict)
        progress.note(f"The verdict on {image.name} is stored: {verdict.verdict}.")
        after_teardown.callback(wandb_run.record, cloud.settings, image, findings.result, verdict)
        changes = _diff_against_stable(record, image) if verdict.failed else None
        yield Qualification(image, verdict, findings.result, changes)


def _await_usable(cluster: Cluster) -> None:
    """Do for the user's cluster what a launch does for our own."""
    cluster.select()  # refuses one that has lost a node, or whose key is elsewhere
    gpu_wait.await_usable(cluster.cloud, cluster.fleet, cluster.found)


def _examine(record: Record, image: Image, gate: Gate, checks: GateChecks, cluster: Cluster, own: bool) -> _Findings:
    """Check, measure and judge. A figure from nodes that fail one of the image's checks is not worth paying for."""
    efa_devices = _efa_devices_per_node(cluster)
    checked = node_checks.run(cluster, checks, efa_devices)
    if failures := node_checks.failures(checked):
        return _Findings(Judgement("failed", list(failures.values())), checked)
    result = measure(cluster.cloud.settings, cluster, gate, own)
    benchmark.keep(record, result)
    judgement = judge(gate, result, efa_devices, baselines.read(record, image, result))
    return _Findings(judgement, checked, result)


def _efa_devices_per_node(cluster: Cluster) -> int:
    instance_type = cluster.nodes[0].instance_type  # a gate's nodes are all of one type
    layout = request.interface_layout(network.describe_type(cluster.cloud, instance_type))
    return sum(kind.startswith("efa") for _, _, kind in layout)


def _verdict(findings: _Findings, chosen: ChosenGate, who: str) -> Verdict:
    judgement = findings.judgement
    result = findings.result
    reasons = list(judgement.reasons)
    if chosen.sets:  # for whoever reads the history
        reasons.append(f"The gate was changed by --set {' '.join(chosen.sets)}.")
    verdict = Verdict(
        verdict=judgement.status,
        reasons=reasons,
        warnings=judgement.warnings,
        proves_efa=judgement.proves_efa,
        when=times.iso(),
        who=who,
        gate=chosen.gate.model_dump(exclude_none=True),
        value=result.value if result else None,
        unit=result.unit if result else None,
        cost=result.cost if result else None,
        result=result.id if result else None,
        overridden=bool(chosen.sets),
        checks=findings.checks,
        comparison=judgement.comparison,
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
