"""Newer versions of the roles and collections of a recipe's `galaxy`."""

from collections.abc import Iterator
from pathlib import Path

from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.project.outdated.row import Kind, Row
from bakery.recipe.galaxy import newer, pinning, requirements
from bakery.recipe.lock.lockfile import GalaxyPins
from bakery.recipe.model import Recipe


def rows(recipe: Recipe, locked: GalaxyPins | None, cache: Path) -> Iterator[Row]:
    """A row for each that has another release than the pinned one. No rule of `check` is about those."""
    file = recipe.written.galaxy
    if file is None:
        return
    progress.detail(f"{recipe.name}: {file.name}")
    wanted = requirements.read(file)
    try:
        current = pinning.pin(wanted, locked, cache, follows_folders=True)  # as the next `lock` would
        found = newer.than(current, file, cache)
        updated = pinning.pin(wanted, None, cache).by_label() if found else {}
    except BakeryError as error:
        yield Row(recipe.name, "galaxy", file.name, None).after(error)
        return
    for each in found:
        word, _, name = each.name.partition(" ")
        kind: Kind = "role" if word == "role" else "collection"
        pin = current.by_label()[each.name]
        fresh = updated.get(each.name, pin)
        update = None
        if fresh.sha256 != pin.sha256:
            update = fresh.revision() if fresh.version == pin.version else fresh.version
        yield Row(recipe.name, kind, name, each.pinned, each.newest, each.newest, update=update, source=pin.origin)
