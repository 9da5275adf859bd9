"""Putting parts of two images together, as one recipe and its BuildSpec."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bakery.bake import freeze
from bakery.bake.mixes import parts, recipes
from bakery.bake.mixes.changes import UNNAMED_SCRIPT, Comparison, Cut
from bakery.bake.mixes.errors import CannotMix
from bakery.bake.mixes.parts import Pin
from bakery.bake.mixes.recovery import is_lacking, is_masked
from bakery.bake.mixes.side import Side
from bakery.bake.spec import (
    BuildSpec,
    Download,
    FrozenDependency,
    FrozenRole,
    FrozenScript,
    PinnedEnvironment,
    Upload,
    Variables,
)
from bakery.catalog.component import Archive, Component, Environment
from bakery.catalog.components import Components
from bakery.catalog.logic import Conda
from bakery.checks.sources import TARGET_VARIABLES, CheckSources, RoleSource
from bakery.core.files import Json
from bakery.recipe import role_order, variables
from bakery.recipe.model import Recipe

_CONDA = "component conda"
_ABSENT = object()


@dataclass
class Blend:
    """The good image with some of the changes. Its properties raise BadInput or CannotMix if those do not fit."""

    comparison: Comparison
    chosen: Collection[str]  # the names of parts that have changed
    taken: dict[str, Cut] = field(default_factory=dict)  # the parts that it has used so far

    def cut_for(self, name: str) -> Cut:
        """The side that decides a part. One that has not changed comes from a side that has all of it."""
        good, bad = self.comparison.good, self.comparison.bad
        if name in self.comparison.changes:
            return bad if name in self.chosen else good
        is_all = bool(self.chosen) and len(self.chosen) == len(self.comparison.changes)
        having = [cut for cut in ((bad, good) if is_all else (good, bad)) if name in cut.parts]
        return min(having, key=lambda cut: bool(cut.parts[name].lacks), default=good)

    def _take(self, name: str, cut: Cut | None = None) -> Side:
        self.taken[name] = cut or self.cut_for(name)
        return self.taken[name].side

    def _each(self, kind: str) -> Iterator[tuple[str, Side]]:
        """The name of each thing of this kind that the mix has, and the side that it comes from."""
        for name in self.comparison.good.parts | self.comparison.bad.parts:
            if name.startswith(f"{kind} ") and name in self.cut_for(name).parts:
                yield name.removeprefix(f"{kind} "), self._take(name)

    def _sides_after(self, *names: str) -> list[Side]:
        """Both sides, first that which decides the first of these parts that has changed."""
        changed = [name for name in names if name in self.comparison.changes]
        cuts = [self.cut_for((changed or names)[0]), self.comparison.good, self.comparison.bad]
        return [cut.side for cut in dict.fromkeys(cuts)]

    @cached_property
    def recipe(self) -> Recipe:
        good, bad = self.comparison.good.side.recipe, self.comparison.bad.side.recipe
        base = self._take(parts.BASE).recipe
        disk_gib = self._take(parts.DISK).recipe.written.builder.disk_gib
        keys = recipes.steps(
            [(role.name, role.kind) for role in self._listed_roles],
            [(script.name, script.user) for script in self._scripts],
            [upload.destination for upload in self._uploads],
        )
        keys |= {
            "os": base.written.os,
            "base": base.written.base,
            "targets": self._take(parts.TARGETS).recipe.written.targets,
            "builder": bad.written.builder.model_copy(update={"disk_gib": disk_gib}),
            "components": self._components(),
            "env": {name: side.recipe.written.env[name] for name, side in self._each("environment variable")},
            "vars": {name: side.recipe.written.vars[name] for name, side in self._each("variable")},
            "secrets": tuple(name for name, _ in self._each("secret")),
            "waive": good.written.waive + bad.written.waive,
        }
        own_kernel = self._take(parts.OWN_KERNEL).recipe.own_kernel
        written = bad.written.model_copy(update=keys)
        return recipes.resolve(bad.name, written, base.parent, rehearsal=bad.rehearsal, own_kernel=own_kernel)

    @cached_property
    def spec(self) -> BuildSpec:
        base = self._take(parts.BASE).spec
        ours = self._take(parts.BAKERY).spec
        downloads, environments = self._pins()
        return BuildSpec(
            base_id=base.base_id,
            os_release=base.os_release,
            disk=replace(self._take(parts.DISK).spec.disk, gib=self.recipe.disk_gib),
            template=ours.template,
            playbook=ours.playbook,
            roles=tuple(map(self._frozen, role_order.of_bake(self.recipe))),
            dependencies=self._dependencies,
            variables=self._variables(),
            uploads=self._uploads,
            scripts=self._scripts,
            downloads=downloads,
            environments=environments,
            checks=self._checks(),
        )

    def _components(self) -> Components:
        components = {name: side.recipe.own.present()[name] for name, side in self._each("component")}
        envs = {name: side.recipe.own.conda.envs[name] for name, side in self._each("env") if side.recipe.own.conda}
        if envs and "conda" not in components:
            having = next(cut for cut in (self.comparison.good, self.comparison.bad) if _CONDA in cut.parts)
            components["conda"] = self._take(_CONDA, having).recipe.own.present()["conda"]
        if isinstance(conda := components.get("conda"), Conda):
            components["conda"] = conda.model_copy(update={"envs": envs})
            is_only_for_envs = _CONDA not in self.comparison.changes and not all(
                _CONDA in cut.parts for cut in (self.comparison.good, self.comparison.bad)
            )
            if is_only_for_envs and not envs:
                del components["conda"], self.taken[_CONDA]
        return Components.of(components.values())

    @cached_property
    def _uploads(self) -> tuple[Upload, ...]:
        by_destination = sorted(self._each("file"), key=lambda pair: pair[0])
        return tuple(each for name, side in by_destination for each in side.spec.uploads if each.destination == name)

    @cached_property
    def _scripts(self) -> tuple[FrozenScript, ...]:
        first = self.cut_for(parts.ORDER_OF_SCRIPTS)
        order = merged_order(list(first.scripts), list(self._other(first).scripts))
        present = {f"script {name}" for name, _ in self._each("script")}
        scripts = [self.taken[name].scripts[name] for name in order if name in present]
        if len({script.name for script in scripts}) == len(scripts):
            return tuple(scripts)
        # Two `run`s had the same number on different sides.
        return tuple(
            replace(script, name=f"run-{number}") if UNNAMED_SCRIPT.fullmatch(script.name) else script
            for number, script in enumerate(scripts, start=1)
        )

    @cached_property
    def _listed_roles(self) -> list[FrozenRole]:
        first = self.cut_for(parts.ORDER_OF_ROLES)
        order = merged_order(list(first.side.listed_roles), list(self._other(first).side.listed_roles))
        roles = []
        for name in order:
            if role := self.cut_for(f"role {name}").side.listed_roles.get(name):
                self._take(f"role {name}")
                roles.append(role)
        return roles

    def _other(self, cut: Cut) -> Cut:
        return self.comparison.bad if cut is self.comparison.good else self.comparison.good

    @cached_property
    def _dependencies(self) -> tuple[FrozenDependency, ...]:
        """Those that are parts of their own, and those that a changed role brings along from its side."""
        listed = {f"role {role.name}" for role in self._listed_roles}
        found = {}
        for cut in (self.comparison.good, self.comparison.bad):
            for name in cut.users.keys() - listed:
                is_decided = name in self.comparison.changes or name in self._other(cut).parts
                if is_decided and self.cut_for(name) is cut and name in cut.side.dependencies:
                    found[name] = self._take(name, cut).dependencies[name]
                elif name not in self._other(cut).parts and any(self._changed_users(name, cut)):
                    found[name] = _as_dependency(name, self._take(name, cut))
        return tuple(sorted(found.values(), key=lambda dependency: dependency.place))

    def _changed_users(self, name: str, cut: Cut) -> list[bool]:
        """For each changed part that uses a role or collection on this side, whether the mix has it from there."""
        return [self.cut_for(user) is cut for user in cut.users[name] if user in self.comparison.changes]

    def _frozen(self, role: role_order.Role) -> FrozenRole:
        if role.kind in ("before", "own"):
            return self.taken[f"role {role.name}"].side.listed_roles[role.name]
        component = f"component {role.name}"
        sides = self._sides_after(parts.BAKERY) if role.kind == "shipped" else [self.taken[component].side]
        for side in sides:
            found = side.other_roles.get(role.name)
            # A shipped component counts as a user's here if this release refuses its options.
            if found and (found.kind == "shipped" or role.kind == "component"):
                return found
        raise CannotMix(f"This mix needs bakery's role {role.name}, which neither image's bake ran.")

    def _pins(self) -> tuple[dict[str, Download], dict[str, PinnedEnvironment]]:
        recipe = self.recipe
        solved = recipe.environments()  # a child does not install conda again
        pins: list[tuple[str, Pin]] = []
        for name, component in recipe.to_install().items():
            for key, request in parts.requests(component, recipe).items():
                if isinstance(request, Archive) or key in solved:
                    pins.append((key, self._pin(component, key, request)))
            # Of a component whose folder is lacking, only the BuildSpec knows the download.
            side = self.taken[f"component {name}"].side
            if name in side.spec.downloads and name not in parts.requests(component, side.recipe):
                pins.append((name, side.spec.downloads[name]))
        for name, side in self._each("env"):
            environment = side.spec.environments[f"envs/{name}"]
            pins += [(f"envs/{name}", environment), *parts.packages_of(side, environment).items()]
        for key in solved.keys() & parts.TOOLS:
            side = self._take(f"pins of {key}")
            if key not in side.spec.environments:
                raise CannotMix(f"This mix needs {key}, for which neither image has pins.")
            pins.append((key, side.spec.environments[key]))
        downloads = {key: pin for key, pin in pins if isinstance(pin, Download)}
        return downloads, {key: pin for key, pin in pins if isinstance(pin, PinnedEnvironment)}

    def _pin(self, component: Component, key: str, request: Archive | Environment) -> Pin:
        """What a side got for the same request. The targets, the system and CUDA have a say in that."""
        name = component.definition.name
        first = self.taken[f"component {name}"]
        for side in (first.side, self._other(first).side):
            there = side.recipe.own.present().get(name)
            pinned = parts.pin(side, key, request)
            if pinned and there and parts.requests(there, side.recipe).get(key) == request:
                return pinned
        raise CannotMix(f"In this mix the component {name} needs a pin of {key} that neither image has.")

    def _variables(self) -> Variables:
        made = freeze.variables_of(self.recipe)
        components = {}
        for name, given in made.components.items():
            sides = self._sides_after(f"component {name}", parts.BAKERY)
            known = [
                (freeze.variables_of(side.recipe).components[name], side.spec.variables.components[name])
                for side in sides
                if name in side.spec.variables.components
            ]
            components[name] = as_stored(given, known)
        if self.recipe.components.conda:
            components["conda"].pop("conda_variables", None)
            if of_envs := dict(self._variables_of_envs()):
                components["conda"]["conda_variables"] = of_envs
        sides = self._sides_after(parts.BAKERY)
        known = [(freeze.variables_of(side.recipe).derived, side.spec.variables.derived) for side in sides]
        return Variables(made.own, components, as_stored(made.derived, known))

    def _variables_of_envs(self) -> Iterator[tuple[str, Json]]:
        for name, side in self._each("env"):
            if given := side.spec.variables.components["conda"].get("conda_variables", {}).get(name):
                yield name, given

    def _checks(self) -> CheckSources:
        recipe = self.recipe
        sides = self._sides_after(parts.BAKERY)
        known = [(variables.describing(side.recipe), side.spec.checks.variables) for side in sides]
        describing = as_stored(variables.describing(recipe), known)
        base = self._take(parts.BASE)

        sources = []
        for role, owner in role_order.of_system(recipe):
            source = self._system_check(role) if owner is recipe else base.system_checks[role.name]
            if owner is recipe:
                built_for = {name: describing[name] for name in TARGET_VARIABLES if source.built_for}
                source = replace(source, recipe_vars=recipe.written.vars, built_for=built_for)
            sources.append(replace(source, left_out=role.name in recipe.left_out))
        sources += base.parents_checks
        sources += [replace(source, recipe_vars=recipe.written.vars) for source in self._own_checks()]
        # Only a parent's can lack a file here, and the parent has passed its checks.
        at_hand = tuple(source for source in sources if not any(map(is_lacking, source.files)))
        return CheckSources(describing, sides[0].spec.checks.shared, at_hand)

    def _system_check(self, role: role_order.Role) -> RoleSource:
        if role.kind != "shipped":
            return self.taken[f"component {role.name}"].side.system_checks[role.name]
        found = [side.system_checks.get(role.name) for side in self._sides_after(parts.BAKERY)]
        return next(source for source in found if source and source.shipped)

    def _own_checks(self) -> Iterator[RoleSource]:
        """A dependency's checks hold only if the roles that run it are those of its own side."""
        for dependency in self._dependencies:
            name = f"{dependency.kind} {dependency.name}"
            cut = self.taken[name]
            source = cut.side.own_checks.get(dependency.name)
            if source and name in cut.side.dependencies and all(self._changed_users(name, cut)):
                yield source
        for role in sorted(self._listed_roles, key=lambda role: role.kind != "before"):
            yield self.taken[f"role {role.name}"].side.own_checks[role.name]


def _as_dependency(name: str, side: Side) -> FrozenDependency:
    """A role that the mix does not list must still be there for one that uses it."""
    if name in side.dependencies:
        return side.dependencies[name]
    role = side.listed_roles[name.removeprefix("role ")]
    return FrozenDependency("role", role.name, f"{role_order.FOLDERS[role.kind]}/{role.name}", role.files)


def merged_order(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """The first order, with each name that only the second has after the one that it follows there."""
    order = list(first)
    place = 0
    for name in second:
        if name not in order:
            order.insert(place, name)
        place = order.index(name) + 1
    return order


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
