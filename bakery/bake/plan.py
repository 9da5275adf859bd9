"""The planner: for each recipe, whether an image can be reused or one must be baked, and why.

`plan`, `build`, `render` and the nightly run all plan here. Planning changes nothing, in the account or in the lock.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bakery import aws
from bakery.aws import prices, tags
from bakery.bake import earlier_inputs, family, fingerprint, lint
from bakery.bake.freeze import freeze
from bakery.bake.spec import BuildSpec
from bakery.core import frozen, progress
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock import pinning
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.registry import fresh, listing
from bakery.registry.images import Image
from bakery.registry.record import Record

if TYPE_CHECKING:
    from bakery.registry.manifest import Manifest

FORCED = "forced"


@dataclass(frozen=True)
class PinnedRecipe:
    """A recipe with its entry in the lock, and the base that this names unless it has a parent."""

    recipe: Recipe
    pins: Pins
    base: BaseImage | None


@dataclass(frozen=True)
class Step:
    """What a build does for one recipe."""

    recipe: Recipe
    pins: Pins
    spec: BuildSpec
    fingerprint: str
    base: BaseImage | None  # None while the parent is still to be baked
    parent: Image | None = None
    why_forced: str | None = None  # if it is baked whatever the account holds
    reuse: Image | None = None
    reason: str = ""

    def summary(self) -> Json:
        """The step as `plan --json` shows it."""
        return {
            "recipe": self.recipe.name,
            "action": "reuse" if self.reuse else "bake",
            "reason": self.reason,
            "fingerprint": self.fingerprint,
            "provisional": self.base is None or not pinning.complete(self.recipe, self.pins),
            "base_ami_id": self.base.ami_id if self.base else None,
            "ami_id": self.reuse.ami_id if self.reuse else None,
        }


def pin(pinner: pinning.Pinner, recipes: Sequence[Recipe], local: bool) -> list[PinnedRecipe]:
    """The recipes and their parents with their pins, parents first. The lock is followed, but not written."""
    pinned = []
    for recipe in family.with_parents(recipes, local):
        pins, base = pinner.pin(recipe)
        pinned.append(PinnedRecipe(pinning.with_galaxy(pinner, recipe), pins, base))
    # Until now, the roles of these could not be read.
    lint.require_roles([entry.recipe for entry in pinned if entry.recipe.galaxy.is_wanted])
    return pinned


def lock(pinner: pinning.Pinner, recipes: Sequence[Recipe], local: bool, save: bool) -> list[PinnedRecipe]:
    """Pin everything before the first launch, so that a child's bad package costs no bake of its parent."""
    pinned = pin(pinner, recipes, local)
    if save:
        moved = pinner.save([(entry.recipe, entry.pins) for entry in pinned])
        for name, moves in moved.items():
            for move in moves:
                progress.note(f"{name}: {move}")
    return pinned


def plan(
    cloud: aws.Cloud,
    pinned: Sequence[PinnedRecipe],
    forced: Collection[str] = (),
    jobs: int = 1,
    why_forced: str = FORCED,
) -> list[Step]:
    """A step for each recipe, with its BuildSpec. `forced` names those that are baked even if nothing changed."""
    by_name = {entry.recipe.name: entry for entry in pinned}
    reader = frozen.Reader()

    def plan_one(recipe: Recipe, parent: Step | None) -> Step:
        entry = by_name[recipe.name]
        below = parent.fingerprint if parent else ""
        step = draft(entry, cloud.settings.kms_key, reader, below)
        if recipe.name in forced:
            step = replace(step, why_forced=why_forced)
        if parent is None:
            return decide(cloud, step, None)
        if parent.reuse:
            return decide(cloud, step, parent.reuse)
        return replace(step, reason=f"its parent {parent.recipe.name} is baked first")

    return family.parents_first([entry.recipe for entry in pinned], plan_one, jobs)


def draft(entry: PinnedRecipe, kms_key: str | None, reader: frozen.Reader, parent_fingerprint: str = "") -> Step:
    """A step with its BuildSpec frozen, before the account has been asked for an image."""
    base_id = entry.base.ami_id if entry.base else parent_fingerprint
    spec = freeze(entry.recipe, entry.pins, base_id, kms_key, reader)
    return Step(entry.recipe, entry.pins, spec, fingerprint.of(spec), entry.base)


def decide(cloud: aws.Cloud, step: Step, parent: Image | None) -> Step:
    """The step on this image of its parent, by what the account holds now. No role or file is read again."""
    if parent:
        spec = replace(step.spec, base_id=parent.ami_id)
        step = replace(step, spec=spec, fingerprint=fingerprint.of(spec), base=BaseImage.of(parent.raw), parent=parent)
    if step.why_forced:
        return replace(step, reuse=None, reason=step.why_forced)
    matches = _images_with_fingerprint(cloud, step)
    if image := reusable(matches, cloud.region):
        return replace(step, reuse=image, reason=f"nothing changed since {image.version}")
    if matches:
        return replace(step, reuse=None, reason="its image is deprecated")
    try:
        reason = what_changed(step, _last_manifest(cloud, step.recipe))
    except (BakeryError, aws.ClientError):
        reason = "no image has its fingerprint, and the manifest of the last one cannot be read"
    return replace(step, reuse=None, reason=reason)


def reusable(matches: Sequence[Image], region: str) -> Image | None:
    """The newest of these images that was baked in this region and is not deprecated."""
    usable = [image for image in matches if not image.deprecated and image.home == region]
    return usable[-1] if usable else None


def what_changed(step: Step, last: Manifest | None) -> str:
    """The parts in which a step differs from the recipe's last image, in words."""
    if last is None:
        return "it has no image yet"
    if last.resumed and last.inputs == fingerprint.inputs(step.spec):
        return f"{last.version} was resumed, and such an image is never reused"
    if earlier_inputs.are_earlier(last.inputs):
        inputs = earlier_inputs.of(step.recipe, step.spec)
    else:
        inputs = fingerprint.inputs(step.spec)
    return f"changed since {last.version}: {', '.join(fingerprint.changed(last.inputs, inputs))}"


def _images_with_fingerprint(cloud: aws.Cloud, step: Step) -> list[Image]:
    listed = listing.ready(cloud, step.recipe.name, **{f"tag:{tags.FINGERPRINT}": step.fingerprint})
    if listed:
        return listed
    # A listing may not show the last build yet.
    return fresh.with_fingerprint(cloud, step.recipe.name, step.fingerprint)


def _last_manifest(cloud: aws.Cloud, recipe: Recipe, with_resumed: bool = True) -> Manifest | None:
    ready = [image for image in listing.ready(cloud, recipe.name) if with_resumed or not image.resumed]
    return Record(cloud).manifest(recipe.name, ready[-1].version) if ready else None


def last_bake_seconds(cloud: aws.Cloud, recipe: Recipe) -> float | None:
    """How long the instances of the recipe's last whole bake ran, or None if there is no such bake."""
    try:
        last = _last_manifest(cloud, recipe, with_resumed=False)
    except (BakeryError, aws.ClientError):
        return None  # a plan can do without
    return last.timings.packer + last.timings.boot_test if last else None


def estimate(cloud: aws.Cloud, step: Step) -> Json:
    """The seconds and dollars of a step, from the recipe's last bake. None without such a bake or without a price."""
    if step.reuse:
        return {"seconds": 0, "cost": 0}
    seconds = last_bake_seconds(cloud, step.recipe)
    if not seconds:
        return {"seconds": None, "cost": None}
    cost = prices.of_instances(cloud, [step.recipe.instance_type], seconds, step.recipe.written.builder.spot)
    return {"seconds": round(seconds), "cost": cost}
