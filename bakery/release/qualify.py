"""`bakery qualify`: run the recipe's gate, store the verdict, and promote what passed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

from bakery import aws, tracking
from bakery.aws import network
from bakery.bench import run as benchmark
from bakery.bench import wandb_run
from bakery.bench.measure import measure, with_defaults
from bakery.bench.run import Place
from bakery.checks import stored
from bakery.checks.stored import GateChecks
from bakery.cluster import gpu_wait, request
from bakery.cluster.cluster import Cluster
from bakery.core import progress, times
from bakery.core.errors import BadInput, BakeryError, NoCapacity
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe import merge
from bakery.recipe.gate import Gate
from bakery.recipe.load import load
from bakery.registry import channels, details, diff, promotion, resolve, verdicts
from bakery.registry.diff import Diff
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import NodeCheck, Verdict
from bakery.release import baselines, node_checks
from bakery.release.judge import Judgement, judge
from bakery.remote.fleet import NodeFailure


@dataclass(frozen=True)
class Qualification:
    """What `qualify` found and did."""

    image: Image
    verdict: Verdict
    measured: Result | None = None  # None if the verdict is an earlier one, or nothing could be measured
    diff: Diff | None = None  # against `stable`, if the gate has just failed
    promoted: bool = False

    def summary(self) -> Json:
        return {
            **self.image.summary(),
            "checks": [],  # which an older verdict lacks
            **self.verdict.plain(),
            "measured": self.measured.plain() if self.measured else None,
            "diff": self.diff.summary() if self.diff else None,
            "promoted": self.promoted,
        }


@dataclass(frozen=True)
class _Findings:
    judgement: Judgement
    checks: list[NodeCheck] = field(default_factory=list)
    result: Result | None = None


def qualify(
    cloud: aws.Cloud,
    image: Image,
    sets: Sequence[str] = (),
    cluster: Cluster | None = None,
    place: Place | None = None,
    *,
    promote: bool = False,
    again: bool = True,
) -> Qualification:
    """Run the image's gate, on `cluster` or on nodes of its own. Unless `again`, a verdict that stands is reused."""
    record, original = resolve.at_home(cloud, image.ami_id)
    standing = verdicts.standing(verdicts.read(record, image.recipe, image.version))
    if standing and not again and not standing.overridden:
        promoted = _act_on(standing, record, original, promote)
        return Qualification(image, standing, promoted=promoted)
    gate = _gate_of(record, image, sets)
    if gate is None:
        raise BadInput(f"The recipe {image.recipe} has no gate.", "Add one, such as `gate: {suite: iperf3}`.")
    with _run_gate(cloud, record, image, gate, cluster, place or Place(), sets) as qualification:
        promoted = _act_on(qualification.verdict, record, original, promote)
        return replace(qualification, promoted=promoted)


def _gate_of(record: Record, image: Image, sets: Sequence[str]) -> Gate | None:
    """The recipe's gate as it is now, since a gate is no part of an image. Without the recipe, the one at the bake."""
    if image.recipe in merge.available() or sets:
        return load(image.recipe, sets).written.gate
    baked = record.manifest(image.recipe, image.version).resolved_recipe.gate
    if not baked:
        return None
    # A newer release may have stored keys that a recipe's strict model would refuse.
    return Gate.model_validate({key: value for key, value in baked.items() if key in Gate.model_fields})


@contextmanager
def _run_gate(
    cloud: aws.Cloud,
    record: Record,
    image: Image,
    gate: Gate,
    cluster: Cluster | None,
    place: Place,
    sets: Sequence[str],
) -> Iterator[Qualification]:
    """Yield once the verdict is stored. The nodes are ended after the block, since that may be slow or fail."""
    options = with_defaults(gate)
    if cluster:
        _require_suitable(cluster, image, gate)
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
            findings = _Findings(Judgement("untested", [error.message]))
        except NodeFailure as error:
            findings = _Findings(Judgement("failed", [error.message]))
        verdict = _verdict(findings, gate, sets, cloud.caller)
        verdicts.add(record, image.recipe, image.version, verdict)
        progress.note(f"The verdict on {image.name} is stored: {verdict.verdict}.")
        after_teardown.callback(_track, cloud.settings, image, findings, verdict)
        changes = _diff_against_stable(record, image) if verdict.failed else None
        yield Qualification(image, verdict, findings.result, changes)


def _require_suitable(cluster: Cluster, image: Image, gate: Gate) -> None:
    """Refuse a cluster that the gate is not for: a floor holds for one image, type and size."""
    if cluster.found.ami_id != image.ami_id:
        running = cluster.found.image or "no image of ours"
        raise BadInput(f"{cluster.name} runs {running}, not {image.name}.", "Leave --cluster out.")
    types = {node.instance_type for node in cluster.nodes}
    if len(cluster.nodes) != gate.nodes or len(types) > 1 or gate.instance_type not in (None, *types):
        wanted = f"{gate.nodes} nodes of {gate.instance_type or 'one type'}"
        remedy = "Use another cluster, or --set gate.nodes and gate.instance_type."
        raise BadInput(f"The gate is for {wanted}, which {cluster.name} is not.", remedy)


def _await_usable(cluster: Cluster) -> None:
    """Do for the user's cluster what a launch does for our own."""
    cluster.select()  # refuses one that has lost a node, or whose key is elsewhere
    gpu_wait.await_usable(cluster.cloud, cluster.fleet, cluster.found)


def _examine(record: Record, image: Image, gate: Gate, checks: GateChecks, cluster: Cluster, own: bool) -> _Findings:
    """Check, measure and judge. A figure from nodes that fail one of the image's checks is not worth paying for."""
    efa_devices = _efa_devices_per_node(cluster)
    checked = node_checks.run(cluster, checks, efa_devices)
    if failures := node_checks.failures(checked):
        return _Findings(Judgement("failed", failures), checked)
    result = measure(cluster.cloud.settings, cluster, gate, own)
    benchmark.keep(record, result)
    judgement = judge(gate, result, efa_devices, baselines.read(record, image.recipe, result))
    return _Findings(judgement, checked, result)


def _efa_devices_per_node(cluster: Cluster) -> int:
    instance_type = cluster.nodes[0].instance_type  # a gate's nodes are all of one type
    layout = request.interface_layout(network.describe_type(cluster.cloud, instance_type))
    return sum(kind.startswith("efa") for _, _, kind in layout)


def _verdict(findings: _Findings, gate: Gate, sets: Sequence[str], who: str) -> Verdict:
    judgement = findings.judgement
    result = findings.result
    reasons = list(judgement.reasons)
    if sets:  # for whoever reads the history
        reasons.append(f"The gate was changed by --set {' '.join(sets)}.")
    return Verdict(
        verdict=judgement.status,
        reasons=reasons,
        warnings=judgement.warnings,
        proves_efa=judgement.proves_efa,
        when=times.iso(),
        who=who,
        gate=gate.model_dump(exclude_none=True),
        value=result.value if result else None,
        unit=result.unit if result else None,
        cost=result.cost if result else None,
        result=result.id if result else None,
        overridden=bool(sets),
        checks=findings.checks,
    )


def _diff_against_stable(record: Record, image: Image) -> Diff | None:
    with suppress(BakeryError):  # there may be no `stable` yet
        stable = details.find_manifest(record.cloud, f"{image.recipe}:{STABLE}").manifest
        return diff.compare(stable, record.manifest(image.recipe, image.version))
    return None


def _act_on(verdict: Verdict, record: Record, image: Image, promote: bool) -> bool:
    """Repeat the verdict's warnings, and on a pass promote the image if asked to. Gives whether it is `stable` now."""
    for warning in verdict.warnings:
        progress.warn(warning)
    if not (promote and verdict.passed):
        return False
    try:
        promotion.promote(record, image, STABLE, " ".join(verdict.reasons), automatic=True)
    except channels.ReturnRefusal as refusal:
        progress.warn(str(refusal))
        return False
    return True


def _track(settings: Settings, image: Image, findings: _Findings, verdict: Verdict) -> None:
    """Log the gate to W&B: the benchmark's run if there was one, with the verdict and the checks added."""
    name = f"gate {image.name}"
    if findings.result:
        run = replace(wandb_run.of(findings.result), job_type="gate", name=name)
    else:
        run = tracking.Run("gate", name, image.recipe, image.summary())
    alert = None
    if verdict.failed:
        alert = (f"{image.name} failed its gate", "\n".join(verdict.reasons))
    run = replace(
        run,
        summary=run.summary | verdict.model_dump(exclude={"checks"}),
        tables=run.tables | {"checks": [check.plain() for check in verdict.checks]},
        alert=alert,
        failed=verdict.failed,
    )
    tracking.record(settings, run)
