"""Which roles a recipe runs, and the variables that they get."""

from pathlib import Path

from bakery import assets
from bakery.errors import BadInput
from bakery.facts.systems import MACHINE
from bakery.files import Json
from bakery.recipe.components import Components
from bakery.recipe.model import Recipe


def shipped(recipe: Recipe) -> list[Path]:
    """bakery's roles for this bake, in order."""
    components = recipe.to_install()
    kernel = ["kernel"] * any(component.builds_modules for component in components.values())
    names = ["prepare", *kernel, *components, *["recipe_files"] * bool(recipe.spec.files), "cleanup"]
    return [assets.ROLES / name for name in names]


def _of_components(recipe: Recipe, components: Components) -> Json:
    return {
        f"{name}_{key}": value
        for name, component in components.present().items()
        for key, value in component.variables(recipe.owner(name).target).items()
    }


def describing(recipe: Recipe) -> Json:
    """What the image holds, parents' components included."""
    present = [name for name in recipe.components.present() if name not in recipe.left_out]
    variables = _of_components(recipe, recipe.components)
    return {
        "bakery_recipe": recipe.name,
        "bakery_os": recipe.system.name,
        "bakery_packager": recipe.system.packager,
        "bakery_arch": recipe.target.arch,
        "bakery_machine": MACHINE[recipe.target.arch],
        "bakery_user": recipe.system.ssh_user,
        "bakery_python": "/opt/bakery/python/bin/python3" if recipe.system.packager == "yum" else "/usr/bin/python3",
        "bakery_targets": list(recipe.target.names),
        "bakery_components": present,
        "bakery_open_driver": "nvidia_driver" in present and variables["nvidia_driver_flavour"] == "open",
        **variables,
    }


def for_bake(recipe: Recipe) -> Json:
    """As `describing`, but a component that this bake adds to names only the addition."""
    ours = describing(recipe) | _of_components(recipe, recipe.own)
    if clash := sorted(ours.keys() & recipe.spec.vars.keys()):
        cause = f"{recipe.name}: the variable {clash[0]} comes from the recipe's components."
        raise BadInput(cause, "Remove it from `vars`, where your roles get it anyway, or rename yours.")
    return {
        **recipe.spec.vars,
        **ours,
        "bakery_roles": [role.name for role in shipped(recipe)[1:-1]],
        "bakery_own_roles": [role.name for role in recipe.spec.roles],
        "bakery_files": [destination for destination, _ in placed_files(recipe)],
        "bakery_tmpfs_gib": recipe.spec.builder.tmpfs_gib,
    }


def placed_files(recipe: Recipe) -> list[tuple[str, Path]]:
    """Destination and source, a folder before what goes inside it. A file goes into a destination that ends in /."""
    pairs = recipe.spec.files.items()
    placed = [(to + source.name if to.endswith("/") and source.is_file() else to, source) for source, to in pairs]
    return sorted(placed, key=lambda pair: (pair[0], pair[1].name))
