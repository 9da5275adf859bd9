"""Deciding, for one recipe, between reusing an image and baking one."""

from contextlib import suppress
from dataclasses import dataclass

from bakery import aws
from bakery.aws import prices, tags
from bakery.bake import fingerprint
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.lock.pinning import Pinner, complete
from bakery.recipe.model import Recipe
from bakery.registry import fresh, listing
from bakery.registry.images import Image
from bakery.registry.record import Record


@dataclass(frozen=True)
class Step:
    recipe: Recipe
    pins: Pins
    base: BaseImage | None  # None while the parent is still to be baked
    parent: Image | None
    inputs: dict[str, str]
    reuse: Image | None
    reason: str

    @property
    def fingerprint(self) -> str:
        return fingerprint.of(self.inputs)

    def summary(self) -> Json:
        return {
            "recipe": self.recipe.name,
            "action": "reuse" if self.reuse else "bake",
            "reason": self.reason,
            "fingerprint": self.fingerprint,
            "provisional": self.base is None or not complete(self.recipe, self.pins),
            "base_ami_id": self.base.ami_id if self.base else None,
            "ami_id": self.reuse.ami_id if self.reuse else None,
        }


def decide(cloud: aws.Cloud, recipe: Recipe, pins: Pins, below: BaseImage | Image | Step, force: bool = False) -> Step:
    """`below` is the base, the parent's image, or the parent's own step if it has no image yet."""
    key = cloud.settings.kms_key
    if isinstance(below, Step):
        provisional = fingerprint.inputs(recipe, pins, below.fingerprint, key)
        return Step(recipe, pins, None, None, provisional, None, f"its parent {below.recipe.name} is baked first")
    base, parent = (BaseImage.of(below.raw), below) if isinstance(below, Image) else (below, None)
    inputs = fingerprint.inputs(recipe, pins, base.ami_id, key)
    wanted = {f"tag:{tags.FINGERPRINT}": fingerprint.of(inputs)}
    matches = listing.ready(cloud, recipe.name, **wanted)
    if not matches and not force:  # a listing may not show the last build yet
        matches = fresh.with_fingerprint(cloud, recipe.name, fingerprint.of(inputs))
    usable = [image for image in matches if not image.deprecated and image.home == cloud.region]
    if usable and not force:
        return Step(recipe, pins, base, parent, inputs, usable[-1], f"nothing changed since {usable[-1].version}")
    reason = "forced" if force else "its image is deprecated" if matches else _what_changed(cloud, recipe, inputs)
    return Step(recipe, pins, base, parent, inputs, None, reason)


def _last_manifest(cloud: aws.Cloud, recipe: Recipe) -> Json | None:
    with suppress(BakeryError, aws.ClientError):  # a plan can do without
        for image in listing.ready(cloud, recipe.name)[-1:]:
            return Record(cloud).manifest(recipe.name, image.version).plain()
    return None


def _what_changed(cloud: aws.Cloud, recipe: Recipe, inputs: dict[str, str]) -> str:
    if not (last := _last_manifest(cloud, recipe)):
        return "it has no image yet"
    return f"changed since {last['version']}: {', '.join(fingerprint.changed(last['inputs'], inputs))}"


def with_own_kernels(recipes: list[Recipe], settings: Settings) -> list[Recipe]:
    if not settings.local:
        raise BadInput("--kernel is for rehearsals: on AWS an image always boots its own kernel.", "Add --local.")
    return [recipe.with_own_kernel() for recipe in recipes]


def in_order(recipes: list[Recipe], local: bool) -> list[Recipe]:
    """The recipes and their parents, each once, parents first."""
    return list({link.name: link for recipe in recipes for link in recipe.for_cloud(local).chain}.values())


def plan(cloud: aws.Cloud, recipes: list[Recipe], pinner: Pinner, force: bool = False) -> list[Step]:
    """Changes nothing, in the account or in the lock. `force` reaches the named recipes, not their parents."""
    steps: dict[str, Step] = {}
    for recipe in in_order(recipes, cloud.is_local):
        pins, base = pinner.pin(recipe)
        parent = steps[recipe.parent.name] if recipe.parent else None
        below = (parent.reuse or parent) if parent else base
        assert below
        steps[recipe.name] = decide(cloud, recipe, pins, below, force and recipe.name in {r.name for r in recipes})
    return list(steps.values())


def estimate(cloud: aws.Cloud, step: Step) -> Json:
    """Seconds and dollars, from the recipe's last bake. None where there is no such bake or no price."""
    if step.reuse:
        return {"seconds": 0, "cost": 0}
    recipe, last = step.recipe, _last_manifest(cloud, step.recipe)
    seconds = last and last["timings"]["packer"] + last["timings"]["boot_test"]
    cost = prices.of_instances(cloud, [recipe.instance_type], seconds, recipe.spec.builder.spot) if seconds else None
    return {"seconds": seconds and round(seconds), "cost": cost}
