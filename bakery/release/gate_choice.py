"""The gate that one `qualify` runs: the image's own, what --set makes of it, and the nodes that it may run on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bakery.cluster.cluster import Cluster
from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError
from bakery.core.validation import validate
from bakery.recipe.gate import Gate
from bakery.recipe.load import load
from bakery.recipe.merge import Override
from bakery.recipe.model import Recipe
from bakery.registry import gates
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.registry.verdicts import Verdict


@dataclass(frozen=True)
class ChosenGate:
    """A gate as it is written, with the instance type that it is for if it names none."""

    gate: Gate
    default_type: str | None
    sets: Sequence[str] = ()  # the arguments of --set, as a verdict may store them
    is_improvised: bool = False  # the recipe has no gate, and --set gave all of this one

    @property
    def on_its_type(self) -> Gate:
        return self.gate.on(self.default_type)


def choose(
    record: Record, image: Image, recipe: Recipe | None, known: Sequence[Verdict], sets: Sequence[str]
) -> ChosenGate:
    """The gate of `recipe` if that is at hand, else the image's last known one, with --set applied."""
    own = gates.written(record, image, recipe, known)
    warn_of_its_origin(record, image, recipe, known)
    overrides = [Override.parse(text) for text in sets]
    if recipe is None:
        gate = _with_overrides(own, overrides, image.recipe)
    elif sets:
        recipe = load(str(recipe.path), sets)
        gate = recipe.written.gate
    else:
        gate = own
    if gate is None:
        raise BadInput(f"The recipe {image.recipe} has no gate.", "Add one, such as `gate: {suite: iperf3}`.")
    storable = [_without_other_values(text, override) for text, override in zip(sets, overrides, strict=True)]
    return ChosenGate(gate, gates.default_type(image, recipe, known), storable, is_improvised=own is None)


def warn_of_its_origin(record: Record, image: Image, recipe: Recipe | None, known: Sequence[Verdict]) -> None:
    """Say so if the gate may not be the recipe's present one, whether it is about to run or its verdict is reused."""
    own = gates.written(record, image, recipe, known)
    if recipe is None and own:
        progress.warn(f"This folder has no recipe {image.recipe} of its own, so the image's last known gate is used.")
    if recipe and own:
        _warn_of_another_gate(record, image, own, known)


def _warn_of_another_gate(record: Record, image: Image, own: Gate, known: Sequence[Verdict]) -> None:
    """Say so if this folder's gate is not the image's last known one: it may be another project's or a branch's."""
    with suppress(BakeryError):  # the gate at hand needs no manifest
        earlier = gates.written(record, image, None, known)
        if earlier and not earlier.is_same_gate(own):
            changes = ", ".join(own.changes_since(earlier))
            progress.warn(f"This folder's gate is not the last known one of {image.name}: {changes}.")


def _with_overrides(gate: Gate | None, overrides: Sequence[Override], recipe: str) -> Gate | None:
    """What --set makes of a gate that comes from the record, where there is no recipe to merge it with."""
    for override in overrides:
        if override.path[0] != "gate" or override.recipe not in (None, recipe):
            progress.warn(f"{override.text} has no effect: without the recipe, only its gate can be changed.")
            continue
        gate = _with_override(gate, override)
    return gate


def _with_override(gate: Gate | None, override: Override) -> Gate | None:
    options = override.document().data["gate"]
    if options is None:
        return None
    if isinstance(options, dict):
        merged = (gate.model_dump() if gate else {}) | options
        options = {key: value for key, value in merged.items() if value is not None}
    return validate(Gate, options, lambda _: override.text, "`bakery docs recipes` has the keys of a gate.")


def _without_other_values(text: str, override: Override) -> str:
    """The argument without its value, unless that is the gate's. Another may be a secret, and decides nothing."""
    if override.path[0] == "gate":
        return text
    return text.partition("=")[0]


def for_cluster(chosen: ChosenGate, cluster: Cluster, image: Image) -> ChosenGate:
    """The gate as it runs on the user's cluster. A floor holds for one image, type and size, so others are refused."""
    if cluster.found.ami_id != image.ami_id:
        running = cluster.found.image or "no image of ours"
        raise BadInput(f"{cluster.name} runs {running}, not {image.name}.", "Leave --cluster out.")
    types = {node.instance_type for node in cluster.nodes}
    if chosen.is_improvised and len(types) == 1:  # it was written for this cluster
        chosen = replace(chosen, default_type=cluster.nodes[0].instance_type)
    gate = chosen.on_its_type
    if len(cluster.nodes) != gate.nodes or len(types) > 1 or gate.instance_type not in (None, *types):
        wanted = f"{gate.nodes} nodes of {gate.instance_type or 'one type'}"
        if gate.instance_type != chosen.gate.instance_type:
            wanted += ", the first target"
        remedy = "Use another cluster, or --set gate.nodes and gate.instance_type."
        raise BadInput(f"The gate is for {wanted}, which {cluster.name} is not.", remedy)
    if gate.instance_type is None:
        remedy = "Give the gate an `instance_type`, or the recipe `targets`."
        progress.warn(f"The gate names no instance type, so its verdict on {types.pop()} counts for any. {remedy}")
    return chosen
