"""Which recipes of a build go on on kept builders, and which images of their parents those builders hold."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from bakery import aws
from bakery.bake import fingerprint, plan
from bakery.bake.plan import Step
from bakery.bake.resume import kept, resumption
from bakery.bake.resume.kept import KeptBuilder, Parent
from bakery.bake.resume.resumption import Resumption
from bakery.core import progress, times
from bakery.core.errors import BadInput
from bakery.registry import listing


@dataclass
class Choice:
    """The steps of a build with --resume. A recipe that is in neither collection is baked or reused as ever."""

    steps: list[Step] = field(default_factory=list)
    resumptions: dict[str, Resumption] = field(default_factory=dict)
    held: set[str] = field(default_factory=set)  # parents whose image is the one that a kept builder was launched from


def make(cloud: aws.Cloud, planned: Sequence[Step], named: Collection[str], claims: ExitStack) -> Choice:
    """Refuses, before anything is baked, a builder that cannot serve. `claims` gets the locks of those that can."""
    chosen = _builders(cloud, planned, named)
    builders = {each.recipe: claims.enter_context(resumption.claim(cloud, each)) for each in chosen}
    instances = {name: resumption.require_running(cloud, builder) for name, builder in builders.items()}
    held_by = {parent.recipe: (parent, builder) for builder in builders.values() for parent in builder.parents}

    choice = Choice()
    by_name: dict[str, Step] = {}
    for step in planned:
        name = step.recipe.name
        parent = by_name[step.recipe.parent.name] if step.recipe.parent else None
        if parent and parent.reuse and parent.reuse != step.parent:
            step = plan.decide(cloud, step, parent.reuse)
        if name in builders:
            going_on = resumption.decide(cloud, step, builders[name], instances[name])
            choice.resumptions[name] = going_on
            step = replace(step, reuse=None, reason=going_on.reason)
        elif name in held_by:
            choice.held.add(name)
            step = _as_the_builder_has_it(cloud, step, *held_by[name])
        by_name[name] = step
    choice.steps = list(by_name.values())
    return choice


def _builders(cloud: aws.Cloud, planned: Sequence[Step], named: Collection[str]) -> list[KeptBuilder]:
    """The builders to go on with. Of those of one recipe, or of a recipe and its parent, the newest counts."""
    wanted = {step.recipe.name: step for step in planned if step.recipe.name in named or not step.reuse}
    chains = {name: {link.name for link in step.recipe.chain} for name, step in wanted.items()}
    chosen: list[KeptBuilder] = []
    for builder in kept.newest_first(cloud):
        name = builder.recipe
        if name not in wanted:
            continue
        if not any(other.recipe in chains[name] or name in chains[other.recipe] for other in chosen):
            chosen.append(builder)
        elif builder.expires > times.iso():
            older = f"{builder.instance_id}, which was kept after {builder.image_name},"
            progress.note(f"{older} is older and is left as it is. {builder.sweep_command} ends it.")
    if not chosen:
        cause = f"This machine has no kept builder of {', '.join(named)} in {cloud.region}."
        raise BadInput(cause, "Bake with --keep-builder. If that fails, correct the cause and add --resume.")
    return chosen


def _as_the_builder_has_it(cloud: aws.Cloud, step: Step, parent: Parent, builder: KeptBuilder) -> Step:
    """The step of a parent, with the image that the builder began with, which may itself be a resumed one."""
    if changes := fingerprint.changed(parent.inputs, fingerprint.inputs(step.spec)):
        raise resumption.refusal(builder, f"its parent {parent.recipe} changed: {', '.join(changes)}")
    image = listing.by_id(cloud, parent.ami_id)
    if image is None:
        raise resumption.refusal(builder, f"the image of its parent {parent.recipe}, {parent.ami_id}, is gone")
    return replace(step, reuse=image, reason=f"the kept builder of {builder.recipe} is on {image.version}")
