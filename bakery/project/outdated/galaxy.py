"""Newer versions of the roles and collections of a recipe's `galaxy`. No rule of `check` is about those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.project.outdated.row import Row
from bakery.recipe.galaxy import client, newer, pinning, requirements, resolver
from bakery.recipe.galaxy.client import Client
from bakery.recipe.galaxy.requirements import Kind, Requirement
from bakery.recipe.lock.lockfile import GalaxyPin, GalaxyPins
from bakery.recipe.model import Recipe


def rows(recipe: Recipe, locked: GalaxyPins | None, cache: Path) -> Iterator[Row]:
    """A row for each that the file names and that has a newer release, and for any that an update would move."""
    file = recipe.written.galaxy
    if file is None:
        return
    progress.detail(f"{recipe.name}: {file.name}")
    wanted = requirements.read(file)
    current = locked if locked and locked.request == requirements.digest(wanted) else None
    try:
        current = current or pinning.pin(wanted, locked, cache, follows_folders=True)  # as the next `lock` would
        updated = pinning.pin(wanted, None, cache) if locked else current
    except BakeryError as error:
        yield Row(recipe.name, "galaxy", file.name, None).after(error)
        if current is None:
            return
        updated = current
    fresh = updated.by_label()
    with client.client() as tool:
        for kind, name, pin in _pins(current):
            if pin.origin == "path":
                continue
            row = _after_update(Row(recipe.name, kind, name, None), pin, fresh.get(f"{kind} {name}", pin))
            if requirement := _requirement(kind, name, pin, wanted):
                row = _looked_up(row, requirement, pin, tool)
            if row.newest or row.unknown:
                yield row


def _pins(pins: GalaxyPins) -> Iterator[tuple[Kind, str, GalaxyPin]]:
    for name, pin in sorted(pins.roles.items()):
        yield "role", name, pin
    for name, pin in sorted(pins.collections.items()):
        yield "collection", name, pin


def _requirement(kind: Kind, name: str, pin: GalaxyPin, wanted: Sequence[Requirement]) -> Requirement | None:
    """The file's entry for a pin. A dependency has none."""
    fitting = (each for each in wanted if each.kind == kind and each.name in (name, ""))
    return next((each for each in fitting if resolver.answers(pin, each)), None)


def _after_update(row: Row, pin: GalaxyPin, fresh: GalaxyPin) -> Row:
    """The row with what `lock --update` would pin as its newest, if those are other files."""
    row = replace(row, current=pin.short_version() or _files(pin), source=pin.origin)
    if fresh.sha256 == pin.sha256:
        return row
    update = fresh.short_version()
    if update == pin.short_version():  # a branch or tag that has moved, or an archive that was replaced
        row = replace(row, current=f"{update} {_files(pin)}".strip())
        update = f"{update} {_files(fresh)}".strip()
    return replace(row, newest=update, accepted=update, update=update)


def _files(pin: GalaxyPin) -> str:
    """What tells two sets of files of one version apart."""
    return pin.commit[:12] or f"sha256:{pin.sha256[:12]}"


def _looked_up(row: Row, wanted: Requirement, pin: GalaxyPin, tool: Client) -> Row:
    if wanted.origin == "url":
        return row if row.newest else replace(row, unknown="It comes from an address, which lists no releases.")
    try:
        newest = newer.in_git(wanted, pin, tool) if wanted.origin == "git" else newer.on_galaxy(wanted, pin, tool)
    except BakeryError as error:
        return row if row.newest else row.after(error)
    return replace(row, newest=newest, accepted=newest) if newest else row
