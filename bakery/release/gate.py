"""`bakery qualify`: run the recipe's gate, record the verdict, and promote what passed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace

from bakery import aws, tracking
from bakery.aws import network
from bakery.bench import results
from bakery.bench.results import Place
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
from bakery.registry import channels, diff, ledger, resolve, verdicts
from bakery.registry.channels import STABLE
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.release import node_checks
from bakery.release.verdict import Reference, Verdict, judge
from bakery.remote.fleet import NodeFailure


def gate_of(record: Record, image: Image, sets: Sequence[str]) -> Gate | None:
    """The recipe's as it is now, since a gate is no part of an image; without the recipe, the one it was baked with."""
    if image.recipe in merge.available() or sets:
        return load(image.recipe, sets).spec.gate
    baked = record.manifest(image.recipe, image.version).plain()["resolved_recipe"].get("gate")
    return Gate.model_validate(baked) if baked else None


def _reference(record: Record, recipe: str, version: str, result: Json) -> Reference | None:
    """Its newest passing figure if it has one, so that a bad day of stable's does not lower the bar."""
    comparable = [
        other
        for other in results.stored(record, recipe, version)
        if other["value"] and other["id"] != result["id"] and results.conditions(other) == results.conditions(result)
    ]
    passed = {entry.get("result") for entry in verdicts.read(record, recipe, version) if entry["verdict"] == "passed"}
    chosen = [other for other in comparable if other["id"] in passed] or comparable
    return Reference(version, chosen[-1]["value"]) if chosen else None


def _decide(record: Record, image: Image, gate: Gate, result: Json, efa_devices: int) -> Verdict:
    book = ledger.read(record, image.recipe)
    past = {move.version: _reference(record, image.recipe, move.version, result) for move in book.stack(STABLE)}
    stable = past[target.version] if (target := book.target(STABLE)) else None
    best = max(filter(None, past.values()), key=lambda reference: reference.value, default=None)
    return judge(gate, result, efa_devices, stable, best)


def _efa_devices(cluster: Cluster) -> int:
    """On each node. A gate's nodes are all of one type."""
    layout = request.interface_layout(network.describe_type(cluster.cloud, cluster.nodes[0].instance_type))
    return sum(kind.startswith("efa") for _, _, kind in layout)


def _check_cluster(cluster: Cluster, image: Image, gate: Gate) -> None:
    """A floor is for one image, type and size."""
    types = {node.instance_type for node in cluster.nodes}
    if cluster.found.ami_id != image.ami_id:
        raise BadInput(
            f"{cluster.name} runs {cluster.found.image or 'no image of ours'}, not {image.name}.",
            "Leave --cluster out.",
        )
    if len(cluster.nodes) != gate.nodes or len(types) > 1 or gate.instance_type not in (None, *types):
        cause = (
            f"The gate is for {gate.nodes} nodes of {gate.instance_type or 'one type'}, which {cluster.name} is not."
        )
        raise BadInput(cause, "Use another cluster, or --set gate.nodes and gate.instance_type.")


@dataclass(frozen=True)
class _Findings:
    verdict: Verdict
    checks: list[Json] = field(default_factory=list)
    result: Json | None = None  # None if nothing was measured


@contextmanager
def _judging(
    cloud: aws.Cloud, image: Image, gate: Gate, cluster: Cluster | None, place: Place, sets: Sequence[str]
) -> Iterator[Json]:
    """Gives the verdict once it is stored. The nodes are ended after the block, since that may be slow or fail."""
    record, options = Record(cloud.in_region(image.home)), results.completed(gate)
    if cluster:
        _check_cluster(cluster, image, gate)
    checks = stored.for_gate(record, image.recipe, image.version)
    # W&B comes after the teardown, however that ends, so that no GPU waits for an upload.
    with ExitStack() as at_last, ExitStack() as teardown:
        try:
            with aws.explained():
                nodes = cluster or teardown.enter_context(results.own_cluster(cloud, image, options, place))
                findings = _examine(record, image, gate, checks, nodes, own=not cluster)
        except NoCapacity as error:
            findings = _Findings(Verdict("untested", [error.message]))
        except NodeFailure as error:
            findings = _Findings(Verdict("failed", [error.message]))
        entry = _entry(cloud, gate, findings, sets)
        verdicts.add(record, image.recipe, image.version, entry)
        progress.note(f"The verdict on {image.name} is stored: {findings.verdict.verdict}.")
        at_last.callback(_track, cloud.settings, image, findings, entry)
        changes = _against_stable(record, image) if findings.verdict.verdict == "failed" else None
        yield entry | {"measured": findings.result, "diff": changes}


def _examine(record: Record, image: Image, gate: Gate, checks: GateChecks, cluster: Cluster, own: bool) -> _Findings:
    """The image's checks come first: a figure from nodes that fail one is not worth paying for."""
    settings = cluster.cloud.settings
    if not own:  # a launch has waited already
        cluster.select()  # refuses one that has lost a node, or whose key is elsewhere
        gpu_wait.await_usable(cluster.cloud, cluster.fleet, cluster.found)
    efa_devices = _efa_devices(cluster)
    checked = node_checks.run(cluster, checks, efa_devices)
    if failures := node_checks.failures(checked):
        return _Findings(Verdict("failed", failures), checked)
    result = results.measure(settings, cluster, gate, own)
    results.keep(settings, record, result)
    return _Findings(_decide(record, image, gate, result, efa_devices), checked, result)


def _entry(cloud: aws.Cloud, gate: Gate, findings: _Findings, sets: Sequence[str]) -> Json:
    result = findings.result or {}
    entry: Json = asdict(findings.verdict) | {
        "when": times.iso(),
        "who": cloud.caller,
        "gate": gate.model_dump(exclude_none=True),
        "value": result.get("value"),
        "unit": result.get("unit"),
        "cost": result.get("cost"),
        "result": result.get("id"),
        "overridden": bool(sets),
        "checks": findings.checks,
    }
    if sets:  # for whoever reads the history
        entry["reasons"].append(f"The gate was changed by --set {' '.join(sets)}.")
    return entry


def _track(settings: Settings, image: Image, findings: _Findings, entry: Json) -> None:
    if findings.result:
        run = results.as_run(settings, findings.result)
    else:
        run = tracking.Run("", "", image.recipe, image.summary())
    failed = findings.verdict.verdict == "failed"
    run = replace(
        run,
        job_type="gate",
        name=f"gate {image.name}",
        summary=run.summary | {key: value for key, value in entry.items() if key != "checks"},
        tables=run.tables | {"checks": findings.checks},
        alert=(f"{image.name} failed its gate", "\n".join(findings.verdict.reasons)) if failed else None,
        failed=failed,
    )
    tracking.record(settings, run)


def _against_stable(record: Record, image: Image) -> Json | None:
    with suppress(BakeryError):
        stable = resolve.manifest(record.cloud, f"{image.recipe}:{STABLE}")[1]
        return diff.compare(stable, record.manifest(image.recipe, image.version).plain())
    return None


def qualify(
    cloud: aws.Cloud,
    image: Image,
    sets: Sequence[str] = (),
    cluster: Cluster | None = None,
    place: Place | None = None,
    *,
    promote: bool = False,
    again: bool = True,
) -> Json:
    """Unless `again`, a verdict that stands is not paid for twice."""
    record, original = resolve.at_home(cloud, image.ami_id)
    standing = verdicts.standing(record, image.recipe, image.version)
    if standing and not again and not standing["overridden"]:
        return image.summary() | _act_on(record, original, standing, promote)
    if not (gate := gate_of(record, image, sets)):
        raise BadInput(f"The recipe {image.recipe} has no gate.", "Add one, such as `gate: {suite: iperf3}`.")
    with _judging(cloud, image, gate, cluster, place or Place(), sets) as outcome:
        return image.summary() | _act_on(record, original, outcome, promote)


def _act_on(record: Record, image: Image, outcome: Json, promote: bool) -> Json:
    for warning in outcome["warnings"]:
        progress.warn(warning)
    promoted = False
    if promote and outcome["verdict"] == "passed":
        try:
            channels.promote(record, image, STABLE, " ".join(outcome["reasons"]), automatic=True)
            promoted = True
        except channels.MovedOn as refusal:
            progress.warn(str(refusal))
    return {"measured": None, "diff": None, "checks": []} | outcome | {"promoted": promoted}
