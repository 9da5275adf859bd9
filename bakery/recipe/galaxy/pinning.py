"""From a recipe's `galaxy` to its pins, and from those to the folders that a bake reads. Only the cache is written."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bakery.catalog import role_files
from bakery.core.errors import BadInput, suggest
from bakery.recipe.dependencies import collection
from bakery.recipe.galaxy import client, collections, requirements, roles
from bakery.recipe.galaxy.fetched import Fetched
from bakery.recipe.galaxy.requirements import Requirement
from bakery.recipe.galaxy.resolver import Resolver
from bakery.recipe.galaxy.store import Store
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import GalaxyPins, Pins
from bakery.recipe.model import Recipe


def pin(
    wanted: Sequence[Requirement],
    old: GalaxyPins | None,
    cache: Path,
    *,
    offline: bool = False,
    follows_folders: bool = False,
) -> GalaxyPins:
    """The old pins where they still hold, and else fresh ones. The cache then has the files of each."""
    request = requirements.digest(wanted)
    old = old or GalaxyPins(request="")
    with client.client() as tool:
        run = Resolver(Store(cache), tool, offline, follows_folders)
        of_roles = roles.pin(run, [each for each in wanted if each.kind == "role"], old.roles)
        of_collections = collections.pin(
            run, [each for each in wanted if each.kind == "collection"], old.collections, old.request == request
        )
    return old.model_copy(update={"request": request, "roles": of_roles, "collections": of_collections})


def with_fetched(recipe: Recipe, pins: Mapping[str, Pins], cache: Path) -> Recipe:
    """The recipe and its parents with the folders of what `pin` gave them. One that has no pins stays pending."""
    if not recipe.galaxy.is_pending:
        return recipe
    parent = with_fetched(recipe.parent, pins, cache) if recipe.parent else None
    inherited = parent.galaxy if parent else Fetched()
    own = pins[recipe.name].galaxy
    if inherited.is_pending or (recipe.written.galaxy and own is None):
        return replace(recipe, parent=parent)

    store = Store(cache)
    role_folders = dict(inherited.roles)
    collection_folders = dict(inherited.collections)
    if own:
        role_folders |= {name: store.folder(name, pin.sha256) for name, pin in own.roles.items()}
        collection_folders |= {name: store.folder(name, pin.sha256) for name, pin in own.collections.items()}
    of_collections = _roles_in(collection_folders)
    for listed in (*recipe.written.before, *recipe.written.roles):
        if listed.is_absolute():
            continue
        if listed.name in of_collections:
            role_folders[listed.name] = store.role_that_runs(listed.name)
        elif listed.name not in role_folders:
            raise _not_installed(recipe, listed.name, [*role_folders, *of_collections], collection_folders)
    fetched = Fetched(is_wanted=True, roles=role_folders, collections=collection_folders)
    return replace(recipe, parent=parent, galaxy=fetched)


def from_the_cache(recipe: Recipe, cache: Path) -> Recipe:
    """As `with_fetched`, by the lock and without the network. Raises NeedsNetwork if that is not enough."""
    stored = lockfile.read(lockfile.FILE)
    pins = {}
    for link in recipe.chain:
        pins[link.name] = Pins()
        if link.written.galaxy:
            old = stored.get(link.name, Pins()).galaxy
            pins[link.name] = Pins(galaxy=pin(requirements.read(link.written.galaxy), old, cache, offline=True))
    return with_fetched(recipe, pins, cache)


def _roles_in(collection_folders: Mapping[str, Path]) -> list[str]:
    """The full names of the roles of these collections."""
    names = []
    for name, folder in collection_folders.items():
        parts = [*folder.glob("roles/**/tasks/"), *folder.glob("roles/**/meta/")]
        names += [".".join([name, *part.parent.relative_to(folder / "roles").parts]) for part in parts]
    return sorted(set(names))


def _not_installed(recipe: Recipe, name: str, known: Sequence[str], collection_folders: Mapping[str, Path]) -> BadInput:
    file = role_files.shown(next(link.written.galaxy for link in reversed(recipe.chain) if link.written.galaxy))
    cause = f"{role_files.shown(recipe.path)}: {name} is no folder beside the recipe, and no role that {file} installs."
    full = collection.split(name)
    if name in collection_folders:
        cause += " It is a collection."
        inside = [each for each in known if each.startswith(f"{name}.")]
        return BadInput(cause, f"Name one of its roles: {', '.join(inside)}." if inside else "It has no roles.")
    if full and full[0] not in collection_folders:
        return BadInput(cause, f"Add {full[0]} to that file's `collections`.")
    return BadInput(cause, f"Add it to that file, or correct the name. {suggest(name, known)}".strip())
