"""`bakery build`: pin, plan, bake what is stale, and move the channel."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import partial

from bakery import aws
from bakery.bake import plan, roles
from bakery.core import interrupts, progress
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe
from bakery.registry import admission, channels
from bakery.registry.images import Image
from bakery.registry.record import Record


@dataclass(frozen=True)
class Options:
    force: bool = False
    keep_builder: bool = False
    refresh_base: bool = False
    overridden: bool = False  # by --set, which makes the build an experiment
    channel: str | None = None
    jobs: int = 1


@dataclass(frozen=True)
class BuildResult(Image):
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


def build(cloud: aws.Cloud, recipes: list[Recipe], options: Options) -> list[BuildResult]:
    """An image for each recipe and each of their parents, parents first."""
    pinner = Pinner(cloud.settings, cloud, refresh_base=options.refresh_base)
    ordered = plan.in_order(recipes, cloud.is_local)
    # Every pin comes before the first launch, so that a child's bad package costs no bake of its parent.
    pinned = {recipe.name: pinner.pin(recipe) for recipe in ordered}
    for recipe in ordered:
        roles.for_bake(recipe)
        for move in [] if options.overridden else pinner.save(recipe, pinned[recipe.name][0]):
            progress.note(f"{recipe.name}: {move}")

    named = {recipe.name for recipe in recipes}

    def one(recipe: Recipe, parent: BuildResult | None) -> BuildResult:
        pins, base = pinned[recipe.name]
        below = parent or base
        assert below
        step = plan.decide(cloud, recipe, pins, below, options.force and recipe.name in named)
        targets = [] if options.overridden else [channels.LATEST]
        targets += [options.channel] if options.channel and recipe.name in named else []
        return _carry_out(cloud, step, options, targets)

    return _parents_first(ordered, one, options.jobs)


def _parents_first(
    recipes: list[Recipe], work: Callable[[Recipe, BuildResult | None], BuildResult], jobs: int
) -> list[BuildResult]:
    """A failure stops only that recipe's descendants."""
    built: dict[str, BuildResult] = {}
    failures: list[BakeryError] = []
    waiting = list(recipes)
    running: dict[Future[BuildResult], Recipe] = {}
    with interrupts.side_by_side(jobs) as start:
        while True:
            for recipe in [r for r in waiting if r.parent is None or r.parent.name in built]:
                waiting.remove(recipe)
                running[start(partial(work, recipe, built[recipe.parent.name] if recipe.parent else None))] = recipe
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                recipe = running.pop(future)
                try:
                    built[recipe.name] = future.result()
                except aws.FAILURES as error:
                    failures.append(aws.explain(error))
    if len(failures) > 1:
        raise BakeryError(f"{len(failures)} recipes failed.", details="\n\n".join(map(str, failures)))
    if failures:
        raise failures[0]
    return [built[recipe.name] for recipe in recipes]


def _carry_out(cloud: aws.Cloud, step: plan.Step, options: Options, targets: list[str]) -> BuildResult:
    def move_channels(image: Image) -> BuildResult:
        for channel in targets:
            channels.move(Record(cloud), image, channel, "build", step.reason)
        return BuildResult(**vars(image), reused=bool(step.reuse), reason=step.reason)

    progress.label(step.recipe.name if options.jobs > 1 else "")
    progress.note(f"{step.recipe.name}: {'reuse' if step.reuse else 'bake'} ({step.reason})")
    if step.reuse:
        if not step.recipe.spec.tags.items() <= step.reuse.tags.items():
            admission.add_tags(cloud, step.reuse.raw, step.recipe.spec.tags)
        return move_channels(step.reuse)

    if left_out := [name for name in step.recipe.left_out if name in step.recipe.own.present()]:
        progress.note(f"A local instance has no kernel, so these are left out and untested: {', '.join(left_out)}.")
        progress.note("With --kernel they are built, and the image is booted on its own kernel.")
    from bakery.bake.ami.oven import Oven  # a build that bakes nothing should start fast

    oven = Oven(cloud, step, options.keep_builder)
    image = oven.bake()
    try:
        return replace(move_channels(image), seconds=oven.manifest["timings"]["total"], cost=oven.manifest["cost"])
    finally:
        oven.track()
