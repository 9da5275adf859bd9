"""Which roles a recipe runs, and the variables that they get."""

from pathlib import Path

from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.recipe import variables
from bakery.recipe.model import Recipe


def for_bake(recipe: Recipe) -> Json:
    """As `variables.describing`, but a component that this bake adds to names only the addition."""
    ours = variables.describing(recipe) | variables.of_components(recipe, recipe.own)
    if clash := sorted(ours.keys() & recipe.spec.vars.keys()):
        cause = f"{recipe.name}: the variable {clash[0]} comes from the recipe's components."
        raise BadInput(cause, "Remove it from `vars`, where your roles get it anyway, or rename yours.")
    return {
        **recipe.spec.vars,
        **ours,
        "bakery_files": [destination for destination, _ in placed_files(recipe)],
        "bakery_tmpfs_gib": recipe.spec.builder.tmpfs_gib,
    }


def placed_files(recipe: Recipe) -> list[tuple[str, Path]]:
    """Destination and source, a folder before what goes inside it. A file goes into a destination that ends in /."""
    pairs = recipe.spec.files.items()
    placed = [(to + source.name if to.endswith("/") and source.is_file() else to, source) for source, to in pairs]
    return sorted(placed, key=lambda pair: (pair[0], pair[1].name))
