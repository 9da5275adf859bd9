"""The part of `checkout` for a recipe with `galaxy`. It fetches nothing, so a gate's runner needs no cache or token."""

from collections.abc import Iterator, Mapping, Sequence

from bakery.recipe.galaxy import requirements
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.registry.manifest import Ancestor

# How the parts of a fingerprint begin that stand for what roles use.
USED_BY_ROLES = ("dependency ", "collection ", "plugins ")


def parts_to_ignore(recipe: Recipe, layers: Sequence[Ancestor], baked: Ancestor, now: Mapping[str, str]) -> set[str]:
    """The parts of the fingerprint that the lock's pins decide. `now` are those of the recipe, with nothing fetched."""
    if not recipe.galaxy.is_wanted:
        return set()
    listed = (*recipe.written.before, *recipe.written.roles)
    ignored = {f"your role {role.name}" for role in listed if not role.is_absolute()}
    for layer in layers:
        if layer.lock.galaxy:  # this machine may have other copies of these
            ignored |= {f"dependency {name}" for name in layer.lock.galaxy.roles}
            ignored |= {f"collection {name}" for name in layer.lock.galaxy.collections}
    # Only the pinned roles lead to these.
    return ignored | {name for name in baked.inputs if name.startswith(USED_BY_ROLES) and name not in now}


def changed_requests(recipe: Recipe, baked: Ancestor) -> Iterator[str]:
    """What differs in the requirements file, and in the project's own folders and archives that it names."""
    file, locked = recipe.written.galaxy, baked.lock.galaxy
    asked_for = requirements.digest(requirements.read(file)) if file else None
    if asked_for != (locked.request if locked else None):
        yield "galaxy"
    elif locked and (pins := lockfile.read(lockfile.FILE).get(recipe.name, Pins()).galaxy):
        then = locked.by_label()
        for label, pin in pins.by_label().items():
            if pin.origin == "path" and label in then and then[label].sha256 != pin.sha256:
                yield label
