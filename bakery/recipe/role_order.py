"""Which Ansible roles a recipe runs, and in what order. The bake and the checks both ask here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bakery.catalog.component import Component
from bakery.core import assets
from bakery.recipe.model import Recipe

# All but `shipped` are the user's: the recipe's `before`, a folder of components/, and the recipe's `roles`.
Kind = Literal["shipped", "before", "component", "own"]

# Users' roles lie apart from ours, so that names cannot clash.
FOLDERS = {"shipped": "roles", "component": "components", "before": "own", "own": "own"}


@dataclass(frozen=True)
class Role:
    """A role's folder on this machine, and its part in a bake."""

    name: str
    kind: Kind
    folder: Path
    archive_variable: str | None = None  # gets the path of the download that has the role's name

    @property
    def place(self) -> str:
        """Where a bake has its copy, relative to the playbook."""
        return f"{FOLDERS[self.kind]}/{self.name}"


def of_bake(recipe: Recipe) -> list[Role]:
    """The roles that this recipe's own bake runs."""
    roles = _users(recipe, "before")
    roles.append(_shipped("prepare"))
    if recipe.own_kernel:
        roles.append(_shipped("local_kernel"))
    roles += _of_components(recipe, recipe.to_install())
    if recipe.written.files:
        roles.append(_shipped("recipe_files"))
    if recipe.env:
        roles.append(_shipped("recipe_env"))
    if recipe.written.scripts:
        roles.append(_shipped("recipe_scripts"))
    roles += _users(recipe, "own")
    if recipe.written.upgrade != "none":
        roles.append(_shipped("recipe_upgrade"))
    roles.append(_shipped("cleanup"))
    return roles


def of_image(recipe: Recipe) -> list[tuple[Role, Recipe]]:
    """The roles whose checks the image must pass, parents' included, each with the recipe whose `vars` it got."""
    roles = of_system(recipe)
    for link in recipe.chain:
        listed = _users(link, "before") + _users(link, "own")
        roles += [(role, link) for role in _dependencies_with_checks(link) + listed]
    return roles


def of_system(recipe: Recipe) -> list[tuple[Role, Recipe]]:
    """The start of `of_image`: bakery's own roles and the components."""
    roles = [(_shipped("prepare"), recipe)]
    out_of_place = recipe.out_of_place
    components = {name: each for name, each in recipe.components.present().items() if name not in out_of_place}
    for role in _of_components(recipe, components):
        roles.append((role, recipe.owner(role.name) if role.name in components else recipe))
    if recipe.env:
        roles.append((_shipped("recipe_env"), recipe))
    if recipe.written.upgrade != "none":
        roles.append((_shipped("recipe_upgrade"), recipe))
    roles.append((_shipped("cleanup"), recipe))
    return roles


def _dependencies_with_checks(recipe: Recipe) -> list[Role]:
    """Only those that are sure to run whole and without parameters: the checks of any other might rightly fail."""
    roles = of_bake(recipe)
    if all(role.kind == "shipped" for role in roles):
        return []
    from bakery.recipe.dependencies import scan

    listed = {role.place for role in roles}
    return [
        Role(role.name, "own", role.contents.folder)
        for role in scan.of(roles, recipe.written.vars, recipe.galaxy).roles
        if role.runs_plainly and role.place not in listed and role.contents.first("checks/main")
    ]


def _of_components(recipe: Recipe, components: Mapping[str, Component]) -> list[Role]:
    roles = []
    if not recipe.in_container and any(component.builds_modules for component in components.values()):
        roles.append(_shipped("kernel"))
    for name, component in components.items():
        definition = component.definition
        kind: Kind = "shipped" if definition.shipped else "component"
        archive_variable = f"{definition.prefix}archive" if definition.has_download else None
        roles.append(Role(name, kind, definition.role, archive_variable))
    return roles


def _shipped(name: str) -> Role:
    return Role(name, "shipped", assets.ROLES / name)


def _users(recipe: Recipe, kind: Kind) -> list[Role]:
    listed = recipe.written.before if kind == "before" else recipe.written.roles
    return [Role(entry.name, kind, recipe.galaxy.folder_of(entry)) for entry in listed]
