"""`bakery qualify`: run the recipe's gate, store the verdict, and promote what passed."""

from collections.abc import Sequence
from dataclasses import replace

from bakery import aws
from bakery.bench.run import Place
from bakery.cluster.cluster import Cluster
from bakery.core import progress
from bakery.recipe.model import Recipe
from bakery.registry import channels, gates, ledger, promotion, resolve, stable_policy
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.stable_policy import Run
from bakery.release import checkout, gate_choice, gate_run
from bakery.release.gate_run import Qualification


def qualify(
    cloud: aws.Cloud,
    spelling: str,
    sets: Sequence[str] = (),
    cluster: Cluster | None = None,
    place: Place | None = None,
    *,
    promote: bool = False,
    again: bool = True,
) -> Qualification:
    """Run the image's gate, on `cluster` or on nodes of its own. Unless `again`, a verdict that stands is reused.

    An image whose version the user has not named is promoted only if it was baked from this checkout's recipe.
    """
    image = resolve.resolve(cloud, spelling)
    if promote:
        promotion.refuse_resumed(image)
    is_named = checkout.names_a_version(spelling, image)
    record = Record(cloud.in_region(image.home))
    run = promotion.begin_run(record, image.recipe) if promote else None
    if not is_named and promote:
        checkout.require_baked_here(record, image)
    elif not is_named:
        checkout.warn_unless_baked_here(record, image)
    found = qualify_in_run(cloud, image, gates.recipe_at_hand(image.recipe), run, sets, cluster, place, again=again)
    if found.yielded:
        progress.warn(found.yielded)
    return found


def qualify_in_run(
    cloud: aws.Cloud,
    image: Image,
    recipe: Recipe | None,
    run: Run | None,
    sets: Sequence[str] = (),
    cluster: Cluster | None = None,
    place: Place | None = None,
    *,
    again: bool = True,
) -> Qualification:
    """As `qualify`, with the gate of `recipe` if it is at hand. A pass is promoted if this is part of a `run`."""
    record, original = resolve.at_home(cloud, image.ami_id)
    candidate = gates.candidate(record, original, recipe)
    reusable = stable_policy.reusable_verdict(candidate)
    if reusable and not again and not sets:
        gate_choice.warn_of_its_origin(record, original, recipe, candidate.verdicts)
        if doubt := stable_policy.doubt_about_a_pass(candidate):
            progress.warn(doubt)
        return _act_on(Qualification(image, reusable), record, original, recipe, run)
    chosen = gate_choice.choose(record, original, recipe, candidate.verdicts, sets)
    if cluster:
        chosen = gate_choice.for_cluster(chosen, cluster, image)
    if run and sets:
        run = replace(run, changed_gate=chosen.on_its_type)
    with gate_run.run(cloud, record, image, chosen, cluster, place or Place()) as qualification:
        return _act_on(qualification, record, original, recipe, run)


def _act_on(
    found: Qualification, record: Record, image: Image, recipe: Recipe | None, run: Run | None
) -> Qualification:
    """Repeat the verdict's warnings, and promote the image if it passed as part of a run."""
    verdict = found.verdict
    for warning in verdict.warnings:
        progress.warn(warning)
    if verdict.failed and channels.version_of(ledger.read(record, image.recipe), STABLE) == image.version:
        progress.warn(f"{image.name} is stable, and has failed a gate. {promotion.how_to_take_off(image)}")
    if run is None or not verdict.passed:
        return found
    try:
        promotion.promote_automatically(record, image, recipe, run, " ".join(verdict.reasons))
    except promotion.Yielded as yielded:
        return replace(found, yielded=f"{yielded.message} {yielded.remedy}")
    return replace(found, promoted=True)
