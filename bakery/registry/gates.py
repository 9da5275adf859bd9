"""Which gate an image has to pass, from whatever folder one asks, and the image's verdicts as the policy takes them."""

from collections.abc import Sequence
from pathlib import Path

from bakery import aws
from bakery.aws import tags
from bakery.core import assets
from bakery.recipe import merge
from bakery.recipe.gate import Gate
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
    """Whether the project wrote this recipe, or any of its gate.

    A shipped recipe is at hand in every folder, also for an image whose own project hides it with a stricter one.
    """
    if not path.is_relative_to(assets.RECIPES) or path.parent == Path("recipes").absolute():
        return True
    places = merge.merged(path, []).places
    gate_places = [place for key, place in places.items() if key[:1] == ("gate",)]
    return any(not Path(place).absolute().is_relative_to(assets.RECIPES) for place in gate_places)


def default_type(image: Image, recipe: Recipe | None, known: Sequence[Verdict]) -> str | None:
    """The instance type of a gate that names none: the recipe's first target, or else its last known one."""
    if recipe:
        return recipe.target.names[0] if recipe.target.names else None
    last = _last_plain(known)
    if last and last.target:
        return last.target
    return image.tags.get(tags.TARGET)


def written(record: Record, image: Image, recipe: Recipe | None, known: Sequence[Verdict]) -> Gate | None:
    """The recipe's gate as it is now, since a gate is no part of an image. Without the recipe, its last known one."""
    if recipe:
        return recipe.written.gate
    if last := _last_plain(known):
        return Gate.from_record(last.gate)
    baked = record.manifest(image.recipe, _baked_from_plain_recipe(record, image)).resolved_recipe.gate
    return Gate.from_record(baked) if baked else None


def _last_plain(known: Sequence[Verdict]) -> Verdict | None:
    """The newest verdict that shows which gate the recipe had."""
    for verdict in reversed(known):
        if not verdict.overridden and verdict.given_by():
            return verdict
    return None


def _baked_from_plain_recipe(record: Record, image: Image) -> str:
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
    """The image with its verdicts as they are now, and with its gate."""
    known = verdicts_on(record, image)
    gate = written(record, image, recipe, known)
    if gate:
        gate = gate.on(default_type(image, recipe, known))
    return Candidate(image.recipe, image.version, known, gate, resumed=image.resumed)


def unreadable(image: Image, error: Exception) -> Candidate:
    """An image whose verdicts or gate could not be read."""
    return Candidate(image.recipe, image.version, unreadable=str(aws.explain(error)))
