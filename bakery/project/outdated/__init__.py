"""`bakery outdated`: what has a newer version, and whether `check` would accept it. Nothing here writes a lock."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bakery import aws
from bakery.bake import family
from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.core.settings import Settings
from bakery.project.outdated import components, galaxy, packages
from bakery.project.outdated.row import Row
from bakery.recipe import base_image, rule_check
from bakery.recipe.lock.lockfile import BasePin
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe


def rows(recipes: Sequence[Recipe], settings: Settings, connect: Callable[[], aws.Cloud]) -> list[Row]:
    """The rows of the recipes and their parents, parents first. What is up to date has none."""
    everyone = family.with_parents(recipes, local=False)
    cloud = _cloud(everyone, connect)
    pinner = Pinner(settings, cloud if isinstance(cloud, aws.Cloud) else None)
    solver = packages.Solver(settings.cache)
    found: list[Row] = []
    with progress.step("Looking for newer versions"):
        for recipe in everyone:
            if any(finding.severity == "error" for finding in rule_check.findings(recipe)):
                progress.warn(
                    f"`check` refuses {recipe.name} already. Only what a newer version adds to that is shown."
                )
            heirs = [heir for heir in everyone if recipe.name in (link.name for link in heir.chain)]
            pins = pinner.stored(recipe)
            found += _base(recipe, pins.base, cloud)
            found += components.rows(recipe, heirs, settings.cache)
            found += sorted(packages.rows(recipe, heirs, pins, solver), key=lambda row: (row.env or "", row.name))
            found += galaxy.rows(recipe, pins.galaxy, settings.cache)
    return found


def _cloud(recipes: Sequence[Recipe], connect: Callable[[], aws.Cloud]) -> aws.Cloud | BakeryError | None:
    """The connection, or why there is none. Only a base needs one, and not one that is given by its id."""
    if all(recipe.chain[0].written.base.ami for recipe in recipes):
        return None
    try:
        return connect()
    except aws.FAILURES as error:
        return aws.explain(error)


def _base(recipe: Recipe, pin: BasePin | None, cloud: aws.Cloud | BakeryError | None) -> Iterator[Row]:
    if recipe.parent:
        return
    request = base_image.request(recipe)
    current = pin.name if pin and pin.request == request else None
    row = Row(recipe.name, "base", "base", current)
    if cloud is None or recipe.written.base.ami:
        yield replace(row, current=request, unknown="It is given by its id, which has no successor.")
        return
    if isinstance(cloud, BakeryError):
        yield replace(row, unknown=f"{cloud.message} {cloud.remedy}".strip())
        return
    try:
        newest = base_image.newest(cloud, recipe).name
    except aws.FAILURES as error:
        yield row.after(aws.explain(error))
        return
    if current and newest != current:  # without a pin, the next build takes the newest
        yield replace(row, newest=newest, accepted=newest, update=newest, source=request)
