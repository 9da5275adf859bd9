"""Which roles a recipe runs, and the variables that they get."""

from pathlib import Path

from bakery.core import assets
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.recipe import variables
from bakery.recipe.model import Recipe


def shipped(recipe: Recipe) -> list[Path]:
    """bakery's roles for this bake, in order."""
    components = recipe.to_install()
    names = ["prepare"]
    if recipe.own_kernel:
        names.append("local_kernel")
    if any(component.builds_modules for component in components.values()):
        names.append("kernel")
    names += components
    if recipe.spec.files:
        names.append("recipe_files")
    names.append("cleanup")
    return [assets.ROLES / name for name in names]


def for_bake(recipe: Recipe) -> Json:
    """As `variables.describing`, but a component that this bake adds to names only the addition."""
    ours = variables.describing(recipe) | variables.of_components(recipe, recipe.own)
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
