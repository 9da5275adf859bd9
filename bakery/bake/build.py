"""`bakery build`: pin, plan, bake what is stale, and move the channel."""

from dataclasses import dataclass, replace

from bakery import aws, progress
from bakery.bake import plan, roles
from bakery.files import Json
from bakery.recipe.model import Recipe
from bakery.recipe.pinning import Pinner
from bakery.registry import channels, register
from bakery.registry.images import Image
from bakery.registry.record import Record


@dataclass(frozen=True)
class Options:
    force: bool = False
    keep_builder: bool = False
    refresh_base: bool = False
    overridden: bool = False  # by --set, which makes the build an experiment
    channel: str | None = None


@dataclass(frozen=True)
class Built(Image):
    reused: bool
    reason: str
    seconds: float = 0
    cost: float | None = 0  # in US dollars; None if unknown

    def summary(self) -> Json:
        return {
            **super().summary(),
            "reused": self.reused,
            "reason": self.reason,
            "seconds": self.seconds,
            "cost": self.cost,
        }


def build(cloud: aws.Cloud, recipes: list[Recipe], options: Options) -> list[Built]:
    """An image for each recipe and each of their parents, parents first."""
    pinner = Pinner(cloud.settings, cloud, refresh_base=options.refresh_base)
    ordered = plan.in_order(recipes, cloud.is_local)
    # Every pin comes before the first launch, so that a child's bad package costs no bake of its parent.
    pinned = {recipe.name: pinner.pin(recipe) for recipe in ordered}
    for recipe in ordered:
        roles.for_bake(recipe)
        for move in [] if options.overridden else pinner.save(recipe, pinned[recipe.name][0]):
            progress.note(f"{recipe.name}: {move}")

    built: dict[str, Built] = {}
    named = {recipe.name for recipe in recipes}
    for recipe in ordered:
        pins, base = pinned[recipe.name]
        below = built[recipe.parent.name] if recipe.parent else base
        assert below
        step = plan.decide(cloud, recipe, pins, below, options.force and recipe.name in named)
        targets = [] if options.overridden else [channels.LATEST]
        targets += [options.channel] if options.channel and recipe.name in named else []
        built[recipe.name] = _carry_out(cloud, step, options, targets)
    return list(built.values())


def _carry_out(cloud: aws.Cloud, step: plan.Step, options: Options, targets: list[str]) -> Built:
    def move_channels(image: Image) -> Built:
        for channel in targets:
            channels.move(Record(cloud), image, channel, "build", step.reason)
        return Built(**vars(image), reused=bool(step.reuse), reason=step.reason)

    progress.note(f"{step.recipe.name}: {'reuse' if step.reuse else 'bake'} ({step.reason})")
    if step.reuse:
        if not step.recipe.spec.tags.items() <= step.reuse.tags.items():
            register.add_tags(cloud, step.reuse.raw, step.recipe.spec.tags)
        return move_channels(step.reuse)

    if left_out := [name for name in step.recipe.left_out if name in step.recipe.own.present()]:
        progress.note(f"A local instance has no kernel, so these are left out and untested: {', '.join(left_out)}.")
    from bakery.bake.oven import Oven  # a build that bakes nothing should start fast

    oven = Oven(cloud, step, options.keep_builder)
    image = oven.bake()
    try:
        return replace(move_channels(image), seconds=oven.manifest["timings"]["total"], cost=oven.manifest["cost"])
    finally:
        oven.track()
