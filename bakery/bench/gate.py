"""`bakery qualify`: run the recipe's gate, record the verdict, and promote what passed."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace

from bakery import aws, progress, times, tracking
from bakery.bench import results
from bakery.bench.results import Place
from bakery.bench.verdict import Reference, Verdict, judge
from bakery.cluster import network, request
from bakery.cluster.cluster import Cluster
from bakery.cluster.remote import NodeFailure
from bakery.errors import BadInput, BakeryError, NoCapacity
from bakery.files import Json
from bakery.recipe import merge
from bakery.recipe.gate import Gate
from bakery.recipe.load import load
from bakery.registry import channels, diff, ledger, resolve, verdicts
from bakery.registry.channels import STABLE
from bakery.registry.images import Image
from bakery.registry.record import Record


def gate_of(record: Record, image: Image, sets: Sequence[str]) -> Gate | None:
    """The recipe's as it is now, since a gate is no part of an image; without the recipe, the one it was baked with."""
    if image.recipe in merge.available() or sets:
        return load(image.recipe, sets).spec.gate
    stored = record.manifest(image.recipe, image.version)["resolved_recipe"].get("gate")
    return Gate.model_validate(stored) if stored else None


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


def _decide(cloud: aws.Cloud, record: Record, image: Image, gate: Gate, result: Json) -> Verdict:
    book = ledger.read(record, image.recipe)
    past = {move.version: _reference(record, image.recipe, move.version, result) for move in book.stack(STABLE)}
    stable = past[target.version] if (target := book.target(STABLE)) else None
    best = max(filter(None, past.values()), key=lambda reference: reference.value, default=None)
    layout = request.interface_layout(network.describe_type(cloud, result["instance_type"].partition("+")[0]))
    return judge(gate, result, sum(kind.startswith("efa") for _, _, kind in layout), stable, best)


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


def run(cloud: aws.Cloud, image: Image, gate: Gate, cluster: Cluster | None, place: Place, sets: Sequence[str]) -> Json:
    """The verdict as it is recorded."""
    record, settings = Record(cloud.in_region(image.home)), cloud.settings
    options, result = results.completed(gate), None
    if cluster:
        _check_cluster(cluster, image, gate)
    try:
        with (
            aws.explained(),
            nullcontext(cluster) if cluster else results.own_cluster(cloud, image, options, place) as nodes,
        ):
            result = results.measure(settings, nodes, options, own=not cluster)
    except NoCapacity as error:
        verdict = Verdict("untested", [error.message])
    except NodeFailure as error:
        verdict = Verdict("failed", [error.message])
    else:
        results.keep(settings, record, result)
        verdict = _decide(cloud, record, image, gate, result)

    entry = asdict(verdict) | {"when": times.iso(), "who": cloud.caller, "gate": gate.model_dump(exclude_none=True)}
    entry |= {key: result and result[key] for key in ("value", "unit", "cost")} | {"result": result and result["id"]}
    if sets:  # for whoever reads the history
        entry["reasons"] = [*verdict.reasons, f"The gate was changed by --set {' '.join(sets)}."]
    entry["overridden"] = bool(sets)
    verdicts.add(record, image.recipe, image.version, entry)
    changes = _against_stable(record, image) if verdict.verdict == "failed" else None
    base = results.as_run(settings, result) if result else tracking.Run("", "", image.recipe, image.summary())
    alert = (f"{image.name} failed its gate", "\n".join(verdict.reasons)) if verdict.verdict == "failed" else None
    tracked = replace(base, job_type="gate", name=f"gate {image.name}", summary=base.summary | entry, alert=alert)
    tracking.record(settings, replace(tracked, failed=bool(alert)))
    return entry | {"measured": result, "diff": changes}


def _against_stable(record: Record, image: Image) -> Json | None:
    with suppress(BakeryError):
        stable = resolve.manifest(record.cloud, f"{image.recipe}:{STABLE}")[1]
        return diff.compare(stable, record.manifest(image.recipe, image.version))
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
    outcome = verdicts.standing(record, image.recipe, image.version)
    if again or not outcome or outcome["overridden"]:
        if not (gate := gate_of(record, image, sets)):
            raise BadInput(f"The recipe {image.recipe} has no gate.", "Add one, such as `gate: {suite: iperf3}`.")
        outcome = run(cloud, image, gate, cluster, place or Place(), sets)
    for warning in outcome["warnings"]:
        progress.warn(warning)
    promoted = False
    if promote and outcome["verdict"] == "passed":
        try:
            channels.promote(record, original, STABLE, " ".join(outcome["reasons"]), automatic=True)
            promoted = True
        except channels.MovedOn as refusal:
            progress.warn(str(refusal))
    return image.summary() | {"measured": None, "diff": None} | outcome | {"promoted": promoted}
