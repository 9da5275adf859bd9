"""The checks of an image whose record has none stored: today's scripts, with the versions in its manifest."""

from pathlib import Path
from typing import Any

from bakery.catalog import loader, tables
from bakery.catalog.components import Components
from bakery.checks import load
from bakery.checks.model import Check
from bakery.core import redact, trees
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.recipe import load as recipes
from bakery.recipe.model import Base, Recipe, RecipeFile


def rebuild(manifest: Json) -> tuple[list[Check], list[tuple[str, str]]]:
    """The checks of its boot test that can be had, and the role and name of each that cannot.

    A check that was added since is left out, because the image was not baked to pass it.
    """
    recipe = None
    for link in [*manifest["parents"], manifest]:
        recipe = _as_baked(link, recipe, manifest["local"])
    assert recipe
    # A check that needs a secret would get the manifest's mask in its place.
    usable = [check for check in load.of(recipe) if redact.MASK not in check.script]
    todays = {(check.role, check.name): check for check in usable}
    runnable, lost = [], []
    for row in manifest["checks"]:
        check = todays.get((row["role"], row["name"]))
        if check is None:
            lost.append((row["role"], row["name"]))
        elif check.on_gate:
            runnable.append(check)
    return runnable, lost


def _as_baked(link: Json, parent: Recipe | None, local: bool) -> Recipe:
    resolved = link["resolved_recipe"]
    components = Components.parse(_with_urls(resolved["components"]), loader.shipped_folders())
    inherited = parent.components.present() if parent else {}
    own = {name: component for name, component in components.present().items() if component != inherited.get(name)}
    return Recipe(
        name=link["recipe"],
        path=Path(),
        spec=RecipeFile(base=Base(**resolved["base"]), vars=resolved["vars"], roles=_unchanged_roles(link)),
        parent=parent,
        target=tables.shipped().target(resolved["os"], resolved["arch"], resolved["targets"]),
        disk_gib=resolved["builder"]["disk_gib"],
        instance_type=resolved["builder"]["instance_type"],
        own=Components.of(own.values()),
        components=components,
        rehearsal=local,
    )


def _with_urls(value: Any) -> Any:
    """A manifest reduces a local archive to `file:NAME`, which is no URL."""
    if isinstance(value, dict):
        return {key: _with_urls(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith("file:"):
        return value.replace("file:", "file:///", 1)
    return value


def _unchanged_roles(link: Json) -> tuple[Path, ...]:
    """The user's roles that this checkout has as they were baked. Another text may check for other things."""
    try:
        roles = recipes.load(link["recipe"]).spec.roles
    except BadInput:
        return ()
    digests = {role: trees.digest_of_data(trees.digest(role)) for role in roles}
    return tuple(role for role in roles if link["inputs"].get(f"your role {role.name}") == digests[role])
