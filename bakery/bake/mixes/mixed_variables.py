"""The variables of a mix. They are worked out from its recipe, since most depend on more than one part."""

from collections.abc import Sequence

from bakery.bake import freeze
from bakery.bake.mixes import parts
from bakery.bake.mixes.recovery import is_masked
from bakery.bake.mixes.selection import Selection
from bakery.bake.spec import Variables
from bakery.core.files import Json
from bakery.recipe.model import Recipe

_ABSENT = object()


def of(mix: Selection, recipe: Recipe) -> Variables:
    """The variables that the roles of the mix's recipe get."""
    made = freeze.variables_of(recipe)
    components = {}
    for name, given in made.components.items():
        known = [
            (side.todays_variables.components[name], side.spec.variables.components[name])
            for side in mix.sides_after(f"component {name}", parts.BAKERY)
            if name in side.spec.variables.components
        ]
        components[name] = as_stored(given, known)
    if recipe.components.conda:
        components["conda"].pop(parts.ENV_VARIABLES, None)
        of_envs = {name: parts.env_variables(side.spec, name) for name, side in mix.each("env")}
        if any(of_envs.values()):
            components["conda"][parts.ENV_VARIABLES] = {name: given for name, given in of_envs.items() if given}
    known = [(side.todays_variables.derived, side.spec.variables.derived) for side in mix.sides_after(parts.BAKERY)]
    return Variables(made.own, components, as_stored(made.derived, known))


def as_stored(made: Json, known: Sequence[tuple[Json, Json]]) -> Json:
    """Variables that this release has worked out, as the releases and the catalog of the two bakes did.

    `known` has, for each side, what this release works out for it and what its bake had.
    """
    result = {}
    for name in made | (known[0][1] if known else {}):
        value = made.get(name, _ABSENT)
        for worked_out, stored in known:
            if worked_out.get(name, _ABSENT) == value and not is_masked(stored.get(name)):
                value = stored.get(name, _ABSENT)
                break
        if value is not _ABSENT:
            result[name] = value
    return result
