"""Loading a recipe with its parents."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakery.catalog.component import NAME, Target
from bakery.catalog.components import Components
from bakery.catalog.instance_types import DEFAULT_BUILDER
from bakery.catalog.systems import SYSTEMS
from bakery.core import redact
from bakery.core.errors import BadInput, suggest
from bakery.core.validation import validate
from bakery.core.yamlfile import Document
from bakery.recipe import merge
from bakery.recipe.merge import Override
from bakery.recipe.model import DEFAULT_DISK_GIB, Recipe, RecipeFile


def load(name: str, sets: Sequence[str] = ()) -> Recipe:
    return load_all([name], sets)[0]


def load_all(names: Sequence[str], sets: Sequence[str] = ()) -> list[Recipe]:
    """A --set without a recipe's name goes to each of the named recipes."""
    if not names:
        raise BadInput("No recipe is named.", "Name one; `bakery recipes` lists them.")
    paths = [merge.find(name) for name in names]
    overrides = [
        replace(override, recipe=recipe)
        for override in map(Override.parse, sets)
        for recipe in ([override.recipe] if override.recipe else [path.stem for path in paths])
    ]
    recipes = [_load(path, overrides, ()) for path in paths]
    reached: dict[str, Path] = {}
    for link in (link for recipe in recipes for link in recipe.chain):
        if reached.setdefault(link.name, link.path) != link.path:
            raise BadInput(f"{reached[link.name]} and {link.path} would share an image name.", "Rename one.")
    for override in overrides:
        if override.recipe not in reached:
            cause = f"{override.text}: {override.recipe} is not a named recipe or a parent of one."
            raise BadInput(cause, suggest(str(override.recipe), reached))
    return recipes


def _load(path: Path, overrides: Sequence[Override], children: tuple[Path, ...]) -> Recipe:
    if not re.fullmatch(NAME, path.stem):
        remedy = "Rename the file, with at most 80 letters, digits and -_."
        raise BadInput(f"{path}: '{path.stem}' cannot be part of an AMI's name.", remedy)
    document = merge.merged(path, [override for override in overrides if override.recipe == path.stem])
    # What is part of the image's name is no secret, and masking it would garble every message.
    redact.remember(*(text for text in redact.secrets_in(document.data.get("vars")) if text not in path.stem))
    spec = validate(RecipeFile, document.data, document.where, "Correct the recipe; docs/recipes.md has its keys.")
    _check_paths(spec, document)

    parent = None
    if spec.base.recipe:
        where = document.where(("base", "recipe"))
        parent_path = merge.find(spec.base.recipe, path, where)
        if parent_path.stem in (link.stem for link in (*children, path)):
            circle = " -> ".join(link.stem for link in (*children, path, parent_path))
            raise BadInput(f"{where}: `base.recipe` goes in a cycle: {circle}.", "Remove one of those links.")
        parent = _load(parent_path, overrides, (*children, path))

    target = _target(spec, parent, document)
    own, components = _inherit(spec.components, parent, document)
    return Recipe(
        name=path.stem,
        path=path,
        spec=spec,
        parent=parent,
        target=target,
        disk_gib=max(spec.builder.disk_gib or 0, parent.disk_gib if parent else 0) or DEFAULT_DISK_GIB,
        instance_type=spec.builder.instance_type or DEFAULT_BUILDER[target.arch],
        own=own,
        components=components,
    )


def _check_paths(spec: RecipeFile, document: Document) -> None:
    remedy = "Paths are relative to the recipe's file."
    for source in spec.files:
        if not source.exists():
            raise BadInput(f"{document.where(('files', str(source)))}: {source} does not exist.", remedy)
    names = set()
    for key, roles in (("before", spec.before), ("roles", spec.roles)):
        for index, role in enumerate(roles):
            where = document.where((key, index))
            if not any((role / part).is_dir() for part in ("tasks", "meta", "checks")):
                raise BadInput(f"{where}: {role} is not a role: it has no tasks folder.", remedy)
            if role.name in names:
                raise BadInput(f"{where}: two roles are named {role.name}.", "Rename or remove one.")
            names.add(role.name)
    for name, env in spec.components.conda.envs.items() if spec.components.conda else ():
        if env.requirements and not env.requirements.is_file():
            where = document.where(("components", "conda", "envs", name, "requirements"))
            raise BadInput(f"{where}: {env.requirements} does not exist.", remedy)


def _target(spec: RecipeFile, parent: Recipe | None, document: Document) -> Target:
    if parent is None:
        if spec.os is None:
            raise BadInput(f"{document.where(())}: the recipe has no `os`.", f"Add one of {', '.join(SYSTEMS)}.")
        return Target(SYSTEMS[spec.os], spec.arch or "x86_64", spec.targets or ())
    for key, own, inherited in (("os", spec.os, parent.system.name), ("arch", spec.arch, parent.target.arch)):
        if own not in (None, inherited):
            cause = f"{document.where((key,))}: `{key}` is {own}, but the parent {parent.name} is {inherited}."
            raise BadInput(cause, f"Remove `{key}`, or choose another parent.")
    return Target(parent.system, parent.target.arch, parent.target.names if spec.targets is None else spec.targets)


def _inherit(written: Components, parent: Recipe | None, document: Document) -> tuple[Components, Components]:
    """What this recipe installs, and what its image then holds."""
    if parent is None:
        return written, written
    whole, own = parent.components.present(), {}
    for name, component in written.present().items():
        if name not in whole:
            whole[name] = own[name] = component
            continue
        try:
            if added := component.additions_over(whole[name]):
                own[name], whole[name] = added, added.on_top_of(whole[name])
        except ValueError:
            owner = parent.owner(name).name
            raise BadInput(
                f"{document.where(('components', name))}: this changes {name}, which the parent {owner} installed.",
                f"Change it in {owner}, or pass --set {owner}:components.{name}.KEY=VALUE.",
            ) from None
    return Components.model_validate(own), Components.model_validate(whole)
