"""The checks of a mix: each role's come from the side that the role comes from, and get the mix's variables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bakery.bake.mixes import parts
from bakery.bake.mixes.mixed_variables import as_stored
from bakery.bake.mixes.recovery import is_lacking
from bakery.bake.mixes.selection import Selection
from bakery.bake.spec import FrozenDependency
from bakery.checks.sources import TARGET_VARIABLES, CheckSources, RoleSource
from bakery.recipe import role_order, variables
from bakery.recipe.model import Recipe


def of(mix: Selection, recipe: Recipe, dependencies: Sequence[FrozenDependency]) -> CheckSources:
    """The sources of the checks that the mix's image must pass."""
    sides = mix.sides_after(parts.BAKERY)
    known = [(variables.describing(side.recipe), side.spec.checks.variables) for side in sides]
    describing = as_stored(variables.describing(recipe), known)
    base = mix.take(parts.BASE)

    sources = []
    for role, owner in role_order.of_system(recipe):
        if owner is recipe:
            source = _of_system(mix, role)
            built_for = {name: describing[name] for name in TARGET_VARIABLES} if source.built_for else {}
            source = replace(source, recipe_vars=recipe.written.vars, built_for=built_for)
        else:
            source = base.system_checks[role.name]
        sources.append(replace(source, left_out=role.name in recipe.left_out))
    sources += base.parents_checks
    sources += [replace(source, recipe_vars=recipe.written.vars) for source in _own(mix, recipe, dependencies)]
    # A parent's checks may lack a file, and the parent has passed them.
    at_hand = tuple(source for source in sources if not any(map(is_lacking, source.files)))
    return CheckSources(describing, sides[0].spec.checks.shared, at_hand)


def _of_system(mix: Selection, role: role_order.Role) -> RoleSource:
    if component := mix.taken.get(f"component {role.name}"):
        source = component.side.system_checks[role.name]
        if not source.shipped:
            return source
    found = [side.system_checks.get(role.name) for side in mix.sides_after(parts.BAKERY)]
    return next(source for source in found if source and source.shipped)


def _own(mix: Selection, recipe: Recipe, dependencies: Sequence[FrozenDependency]) -> Iterator[RoleSource]:
    """A dependency's checks hold only if the roles that run it are those of its own side."""
    for dependency in dependencies:
        name = f"{dependency.kind} {dependency.name}"
        cut = mix.taken[name]
        source = cut.side.own_checks.get(dependency.name)
        if source and name in cut.side.dependencies and all(mix.changed_users(name, cut)):
            yield source
    for role in (*recipe.written.before, *recipe.written.roles):
        yield mix.taken[f"role {role.name}"].side.own_checks[role.name]
