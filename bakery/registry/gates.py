"""Which gates an image has to pass, from whatever folder one asks, and its verdicts as the policy takes them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bakery import aws
from bakery.aws import tags
from bakery.core import assets
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.recipe import merge
from bakery.recipe.gate import DEFAULT_NAME, Gate
from bakery.recipe.load import load
from bakery.recipe.model import Recipe
from bakery.registry import ledger, results, verdicts
from bakery.registry.images import Image
from bakery.registry.pointers import LATEST
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.stable_policy import Candidate
from bakery.registry.verdicts import Verdict


def recipe_at_hand(name: str) -> Recipe | None:
    """The recipe of this name if the project has one, or shapes the gate of a shipped one."""
    path = merge.available().get(name)
    if path and is_the_projects(path):
        return load(name)
    return None


def is_the_projects(path: Path) -> bool:
    """Whether the project wrote this recipe, or any part of its gates or its `scan`.

    A shipped recipe is at hand in every folder, also for an image whose own project hides it with a stricter one.
    """
    if not path.is_relative_to(assets.RECIPES) or path.parent == Path("recipes").absolute():
        return True
    places = merge.merged(path, []).places
    gate_places = [place for key, place in places.items() if key[:1] in (("gate",), ("gates",), ("scan",))]
    return any(not Path(place).absolute().is_relative_to(assets.RECIPES) for place in gate_places)


def default_type(image: Image, recipe: Recipe | None, known: Sequence[Verdict]) -> str | None:
    """The instance type of a gate that names none: the recipe's first target, or else its last known one."""
    if recipe:
        return recipe.target.names[0] if recipe.target.names else None
    last = _last_plain(known)
    if last and last.target:
        return last.target
    return image.tags.get(tags.TARGET)


def written(record: Record, image: Image, recipe: Recipe | None, known: Sequence[Verdict]) -> dict[str, Gate]:
    """The recipe's gates as they are now, since they are no part of an image. Without it, its last known ones."""
    if recipe:
        return recipe.written.all_gates
    stored = _last_known(record, image, known)
    found = {}
    for name, options in stored.items():
        if gate := Gate.from_record(options):
            found[name] = gate
        elif len(stored) > 1:  # the others must not be taken for all
            cause = f"The stored options of the gate {name} of {image.name} are damaged, or a newer release's."
            raise BakeryError(cause, f"Run this in the project that has the recipe {image.recipe}, or upgrade bakery.")
    return found


def _last_known(record: Record, image: Image, known: Sequence[Verdict]) -> dict[str, Json]:
    """The options of each gate, by the newest verdict without --set, or else by the manifest."""
    last = _last_plain(known)
    if last is None:
        baked = record.manifest(image.recipe, baked_from_plain_recipe(record, image)).resolved_recipe
        return {DEFAULT_NAME: baked.gate, **baked.gates} if baked.gate else baked.gates
    if last.recipe_gates:
        return last.recipe_gates
    if last.is_of_the_first_release:  # which runs `gate` from any folder, and knows nothing of `gates`
        with suppress(BakeryError):
            newer = [verdict for verdict in known if not verdict.is_of_the_first_release]
            return _last_known(record, image, newer) | {DEFAULT_NAME: last.gate}
    return {DEFAULT_NAME: last.gate}


def _last_plain(known: Sequence[Verdict]) -> Verdict | None:
    """The newest verdict that shows which gate the recipe had."""
    for verdict in reversed(known):
        if not verdict.overridden and verdict.given_by():
            return verdict
    return None


def baked_from_plain_recipe(record: Record, image: Image) -> str:
    """The image's version, or `latest` if it never was that: `build --set` may have changed the gate as well."""
    moves = ledger.read(record, image.recipe).channels.get(LATEST, [])
    built = [move.version for move in moves if move.action == "build"]
    if built and image.version not in built:
        return built[-1]
    return image.version


def verdicts_on(record: Record, image: Image) -> list[Verdict]:
    """The image's verdicts, each with the instance type that it holds for."""
    found = []
    for verdict in verdicts.read(record, image.recipe, image.version):
        if verdict.target is None and "instance_type" not in verdict.gate:
            found.append(_with_target(record, image, verdict))
        else:
            found.append(verdict)
    return found


def _with_target(record: Record, image: Image, verdict: Verdict) -> Verdict:
    """An older verdict names no target. It was the image's first, unless the result shows a cluster of another type."""
    target = image.tags.get(tags.TARGET)
    if target is None:
        return verdict
    if verdict.result:
        result = record.load(f"{results.prefix(image.recipe, image.version)}{verdict.result}.json", Result)
        if result and not result.local:  # local nodes have a default type of their own
            target = result.instance_type
    return verdict.model_copy(update={"target": target})


def candidate(record: Record, image: Image, recipe: Recipe | None) -> Candidate:
    """The image with its verdicts as they are now, and with its gates."""
    known = verdicts_on(record, image)
    target = default_type(image, recipe, known)
    own = {name: gate.on(target) for name, gate in written(record, image, recipe, known).items()}
    return Candidate(image.recipe, image.version, known, own, resumed=image.resumed)


def unreadable(image: Image, error: Exception) -> Candidate:
    """An image whose verdicts or gate could not be read."""
    return Candidate(image.recipe, image.version, unreadable=str(aws.explain(error)))
