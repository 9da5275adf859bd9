"""`bakery build`: check, lock, plan, and then for each recipe either reuse an image, or bake, test and register one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bakery import aws
from bakery.bake import base_fit, family, lint, plan
from bakery.bake.plan import Step
from bakery.core import frozen, progress
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe
from bakery.registry import channels, claims, listing, retagging
from bakery.registry.images import Image
from bakery.registry.record import Record

# What only a bake needs is imported where it is used, so that a build that bakes nothing starts fast.
if TYPE_CHECKING:
    from bakery.bake.job import Job
    from bakery.bake.resume.choice import Choice

# Called only once the recipes have passed their check, which needs no credentials.
Connect = Callable[[], aws.Cloud]


@dataclass(frozen=True)
class Options:
    """The flags of `bakery build`."""

    force: bool = False  # it reaches the named recipes, not their parents
    why_forced: str = plan.FORCED  # the reason that their manifests give
    keep_builder: bool = False
    resume: bool = False  # it keeps a builder that fails, too
    refresh_base: bool = False
    overridden: bool = False  # by --set, which makes the build an experiment: it writes no lock and moves no `latest`
    channel: str | None = None
    jobs: int = 1


@dataclass(frozen=True, eq=False)
class BuildResult(Image):
    """An image that a build baked or reused."""

    reused: bool
    reason: str
    seconds: float = 0
    cost: float | None = 0  # in US dollars; None if unknown
    compiled: list[Json] = field(default_factory=list)  # what this build compiled or took from the cache

    @property
    def outcome(self) -> str:
        """What the build did, in a word."""
        if self.resumed:
            return "resumed"
        return "reused" if self.reused else "baked"

    def summary(self) -> Json:
        return {
            **super().summary(),
            "reused": self.reused,
            "reason": self.reason,
            "seconds": self.seconds,
            "cost": self.cost,
            "compiled": self.compiled,
        }


def build(connect: Connect, recipes: Sequence[Recipe], options: Options) -> list[BuildResult]:
    """An image for each recipe and each of their parents, parents first."""
    named = [recipe.name for recipe in recipes]
    lint.require(recipes)
    cloud = connect()
    pinner = Pinner(cloud.settings, cloud, refresh_base=options.refresh_base)
    pinned = plan.lock(pinner, recipes, cloud.is_local, save=not options.overridden)
    steps = plan.plan(cloud, pinned, named if options.force else (), options.jobs, options.why_forced)
    base_fit.require(cloud, steps)
    if problems := base_fit.rehearsal_problems(steps):
        raise problems[0]
    with frozen.big_files() as big_files, ExitStack() as builders:
        if not options.resume:
            return _carry_out(cloud, steps, named, options, big_files, None)
        from bakery.bake.resume import choice

        chosen = choice.make(cloud, steps, named, builders)
        return _carry_out(cloud, chosen.steps, named, options, big_files, chosen)


def preview(connect: Connect, recipes: Sequence[Recipe], options: Options) -> list[Json]:
    """What `build` would do and cost, for `bakery plan`. It changes nothing, and refuses what a build would."""
    named = [recipe.name for recipe in recipes]
    lint.require(recipes)
    cloud = connect()
    pinner = Pinner(cloud.settings, cloud, refresh_base=options.refresh_base, lenient=True)
    steps = plan.plan(cloud, plan.pin(pinner, recipes, cloud.is_local), named if options.force else ())
    base_fit.require(cloud, steps)
    for problem in base_fit.rehearsal_problems(steps):
        progress.warn(f"{problem.message} So `build --local` is refused.")
    for step in steps:
        if not step.reuse:
            from bakery.bake import secret_inputs
            from bakery.checks import load

            load.from_sources(step.spec.checks)  # raises if they are malformed
            secret_inputs.warn_of_missing(step.recipe)
            _say_if_off_its_platform(step.recipe)
    return [step.summary() | plan.estimate(cloud, step) for step in steps]


def with_own_kernels(recipes: Sequence[Recipe], settings: Settings) -> list[Recipe]:
    """The recipes as `--kernel` bakes them."""
    if not settings.local:
        raise BadInput("--kernel is for rehearsals: on AWS an image always boots its own kernel.", "Add --local.")
    return [recipe.with_own_kernel() for recipe in recipes]


def _carry_out(
    cloud: aws.Cloud,
    steps: list[Step],
    named: list[str],
    options: Options,
    big_files: frozen.BigFiles,
    resuming: Choice | None,
) -> list[BuildResult]:
    resumptions = resuming.resumptions if resuming else {}
    held = resuming.held if resuming else set()
    planned = {step.recipe.name: step for step in steps}
    jobs = {name: _prepare(step, big_files) for name, step in planned.items() if not step.reuse}

    def carry_out_one(recipe: Recipe, parent: BuildResult | None) -> BuildResult:
        step = planned[recipe.name]
        others_are_baked = any(name != recipe.name for name in jobs)
        has_another_parent = parent is not None and step.spec.base_id != parent.ami_id
        is_settled = recipe.name in resumptions or recipe.name in held
        if (others_are_baked or has_another_parent) and not is_settled:
            # Another bake may have come first, and made this one's base or taken hours.
            step = plan.decide(cloud, step, parent)
        progress.label(recipe.name if options.jobs > 1 else "")
        progress.note(f"{recipe.name}: {'reuse' if step.reuse else 'bake'} ({step.reason})")
        is_named = recipe.name in named
        if step.reuse:
            # The image that a kept builder is on need not be the newest.
            is_aside = options.overridden or recipe.name in held
            return _reuse(cloud, step, step.reuse, _channels_to_move(options, is_named, is_aside), is_aside)
        job = jobs[recipe.name] if recipe.name in jobs else _prepare(step, big_files)
        job = replace(job, step=step, resumption=resumptions.get(recipe.name))
        targets = _channels_to_move(options, is_named, is_aside=options.overridden or job.is_resumed)
        return _bake(cloud, job, options.keep_builder or options.resume, targets)

    return family.parents_first([step.recipe for step in steps], carry_out_one, options.jobs)


def _prepare(step: Step, big_files: frozen.BigFiles) -> Job:
    from bakery.bake import job

    return job.prepare(step, big_files)


def _reuse(cloud: aws.Cloud, step: Step, image: Image, targets: list[str], is_aside: bool) -> BuildResult:
    recipe = step.recipe
    with claims.holding(cloud, image):
        if is_aside:  # an experiment takes nothing away from an image that others use
            retagging.add(Record(cloud), image, recipe.written.tags)
        else:
            first_target = next(iter(recipe.target.names), None)
            retagging.match(Record(cloud), image, base_fit.image_tags(step), first_target, base_fit.platform_tags(step))
        _move_channels(cloud, image, targets, step.reason)
    return BuildResult(**vars(image), reused=True, reason=step.reason)


def _bake(cloud: aws.Cloud, job: Job, keep_builder: bool, targets: list[str]) -> BuildResult:
    from bakery.bake import backend, wandb_run
    from bakery.bake.ami.start import begin
    from bakery.bake.resume import kept

    if job.resumption is None:
        kept.remind_of(cloud, job.step.recipe.name)
    _say_what_is_left_out(job.step.recipe)
    with _holding_base(cloud, job.step), begin(cloud, job, keep_builder) as attempt:
        image, manifest = backend.complete(attempt)
    try:
        _move_channels(cloud, image, targets, job.step.reason)
    finally:
        wandb_run.record_image(cloud.settings, manifest, attempt.log_text())
    if image.resumed:
        progress.note(
            f"{image.name} is a resumed image: it may hold what the failed bake left, so no build reuses it. "
            f"`bakery shell {image.name}` opens it. To release the recipe, run `bakery build {image.recipe}`."
        )
    return BuildResult(
        **vars(image),
        reused=False,
        reason=manifest.reason,
        seconds=manifest.timings.total,
        cost=manifest.cost,
        compiled=[part.plain() for part in manifest.compiled],
    )


def _holding_base(cloud: aws.Cloud, step: Step) -> AbstractContextManager[None]:
    """Keep prunes off the parent, or off a `base` that is one of the account's bakery images."""
    assert step.base
    image = step.parent
    if image is None and step.base.owner == cloud.account:
        image = listing.by_id(cloud, step.base.ami_id)
    if image and image.resumed:
        progress.warn(f"{step.recipe.name} is baked on {image.name}, which is a resumed image.")
    return claims.holding(cloud, image) if image else nullcontext()


def _say_if_off_its_platform(recipe: Recipe) -> None:
    if recipe.lacks_its_platform and not recipe.parent:
        progress.note(f"The local cloud has no image of {recipe.official_base}, so its part is left out and untested.")


def _say_what_is_left_out(recipe: Recipe) -> None:
    _say_if_off_its_platform(recipe)
    of_platforms = [platform.name for platform in recipe.platforms]
    left_out = [name for name in recipe.left_out if name in recipe.own.present() and name not in of_platforms]
    if left_out:
        progress.note(f"A local instance has no kernel, so these are left out and untested: {', '.join(left_out)}.")
        progress.note("With --kernel they are built, and the image is booted on its own kernel.")


def _channels_to_move(options: Options, is_named: bool, is_aside: bool) -> list[str]:
    """An image that is aside from the recipe's line of releases moves only the channel that was asked for."""
    targets = []
    if not is_aside:
        targets.append(channels.LATEST)
    if options.channel and is_named:
        targets.append(options.channel)
    return targets


def _move_channels(cloud: aws.Cloud, image: Image, targets: list[str], reason: str) -> None:
    for channel in targets:
        channels.move(Record(cloud), image, channel, "build", reason)
