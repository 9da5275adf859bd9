"""What an image's checks are loaded from: a frozen part of each role, and the variables."""

import copy
from dataclasses import dataclass

from bakery.core import assets
from bakery.core.files import Json
from bakery.core.frozen import FrozenTree, Reader
from bakery.recipe import role_order
from bakery.recipe.model import Recipe
from bakery.recipe.variables import describing

_FOLDERS = ("checks/", "defaults/", "vars/")
TARGET_VARIABLES = ("bakery_targets", "bakery_gencode", "bakery_gpu_architectures")


@dataclass(frozen=True)
class RoleSource:
    """The files of one role that its checks need."""

    name: str
    shipped: bool
    left_out: bool  # the local cloud could not install it
    files: FrozenTree
    recipe_vars: Json  # the `vars` of the recipe whose bake ran it
    built_for: Json  # for a component, the variables that name the targets of that recipe


@dataclass(frozen=True)
class CheckSources:
    """All that is needed to load the checks of one image."""

    variables: Json  # they describe the whole image
    shared: FrozenTree  # functions and programs that every check may use
    roles: tuple[RoleSource, ...]


def of(recipe: Recipe, reader: Reader) -> CheckSources:
    """The sources for all that the image holds, whichever recipe of the chain installed it."""
    by_recipe = {link.name: describing(link) for link in recipe.chain}
    components = recipe.components.present()
    left_out = recipe.left_out
    roles = []
    for role, owner in role_order.of_image(recipe):
        is_component = role.kind in ("shipped", "component") and role.name in components
        built_for = {name: by_recipe[owner.name][name] for name in TARGET_VARIABLES} if is_component else {}
        source = RoleSource(
            name=role.name,
            shipped=role.kind == "shipped",
            left_out=is_component and role.name in left_out,
            files=tuple(file for file in reader.tree(role.folder) if file.sha256 and file.name.startswith(_FOLDERS)),
            recipe_vars=copy.deepcopy(owner.written.vars),
            built_for=built_for,
        )
        roles.append(source)
    return CheckSources(by_recipe[recipe.name], reader.tree(assets.ANSIBLE / "checks"), tuple(roles))
