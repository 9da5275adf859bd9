"""Putting parts of two images together, as one recipe and its BuildSpec."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from bakery.bake.mixes import mixed_checks, mixed_variables, parts, recipes, script_names
from bakery.bake.mixes.errors import CannotMix
from bakery.bake.mixes.parts import Pin
from bakery.bake.mixes.selection import Selection
from bakery.bake.mixes.side import Side
from bakery.bake.spec import BuildSpec, Download, FrozenDependency, FrozenRole, FrozenScript, PinnedEnvironment, Upload
from bakery.catalog.component import Archive, Component, Environment
from bakery.catalog.components import Components
from bakery.catalog.logic import Conda
from bakery.recipe import role_order
from bakery.recipe.model import Recipe

_CONDA = "component conda"


class Blend(Selection):
    """The good image with some of the changes. Its properties raise BadInput or CannotMix if those do not fit."""

    @cached_property
    def recipe(self) -> Recipe:
        good, bad = self.comparison.good.side.recipe, self.comparison.bad.side.recipe
        base = self.take(parts.BASE).recipe
        disk_gib = self.take(parts.DISK).recipe.written.builder.disk_gib
        keys = recipes.steps(
            [(role.name, role.kind) for role in self._listed_roles],
            [(script.name, script.user) for script in self._scripts],
            [upload.destination for upload in self._uploads],
        )
        keys |= {
            "os": base.written.os,
            "base": base.written.base,
            "targets": self.take(parts.TARGETS).recipe.written.targets,
            "builder": bad.written.builder.model_copy(update={"disk_gib": disk_gib}),
            "components": self._components(),
            "env": {name: side.recipe.written.env[name] for name, side in self.each("environment variable")},
            "upgrade": self.take(parts.UPGRADE).recipe.written.upgrade,
            "vars": {name: side.recipe.written.vars[name] for name, side in self.each("variable")},
            "secrets": tuple(name for name, _ in self.each("secret")),
            "waive": good.written.waive + bad.written.waive,
        }
        own_kernel = self.take(parts.OWN_KERNEL).recipe.own_kernel
        written = bad.written.model_copy(update=keys)
        return recipes.resolve(bad.name, written, base.parent, rehearsal=bad.rehearsal, own_kernel=own_kernel)

    @cached_property
    def spec(self) -> BuildSpec:
        base = self.take(parts.BASE).spec
        ours = self.take(parts.BAKERY).spec
        downloads, environments = self._pins()
        return BuildSpec(
            base_id=base.base_id,
            os_release=base.os_release,
            disk=replace(self.take(parts.DISK).spec.disk, gib=self.recipe.disk_gib),
            template=ours.template,
            playbook=ours.playbook,
            roles=tuple(map(self._frozen, role_order.of_bake(self.recipe))),
            dependencies=self._dependencies,
            variables=mixed_variables.of(self, self.recipe),
            uploads=self._uploads,
            scripts=self._scripts,
            downloads=downloads,
            environments=environments,
            checks=mixed_checks.of(self, self.recipe, self._dependencies),
        )

    def _components(self) -> Components:
        components = {name: side.recipe.own.present()[name] for name, side in self.each("component")}
        envs = {name: side.recipe.own.conda.envs[name] for name, side in self.each("env") if side.recipe.own.conda}
        if envs and "conda" not in components:
            having = next(cut for cut in (self.comparison.good, self.comparison.bad) if _CONDA in cut.parts)
            components["conda"] = self.take(_CONDA, having).recipe.own.present()["conda"]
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
        by_destination = sorted(self.each("file"), key=lambda pair: pair[0])
        return tuple(each for name, side in by_destination for each in side.spec.uploads if each.destination == name)

    @cached_property
    def _scripts(self) -> tuple[FrozenScript, ...]:
        first = self.cut_for(parts.ORDER_OF_SCRIPTS)
        order = merged_order(list(first.scripts), list(self.other(first).scripts))
        present = {f"script {name}" for name, _ in self.each("script")}
        return script_names.made_unique([self.taken[name].scripts[name] for name in order if name in present])

    @cached_property
    def _listed_roles(self) -> list[FrozenRole]:
        first = self.cut_for(parts.ORDER_OF_ROLES)
        order = merged_order(list(first.side.listed_roles), list(self.other(first).side.listed_roles))
        roles = []
        for name in order:
            if role := self.cut_for(f"role {name}").side.listed_roles.get(name):
                self.take(f"role {name}")
                roles.append(role)
        return roles

    @cached_property
    def _dependencies(self) -> tuple[FrozenDependency, ...]:
        """Those that are parts of their own, and those that a changed role brings along from its side."""
        listed = {f"role {role.name}" for role in self._listed_roles}
        found = {}
        for cut in (self.comparison.good, self.comparison.bad):
            for name in cut.users.keys() - listed:
                is_decided = name in self.comparison.changes or name in self.other(cut).parts
                if is_decided and self.cut_for(name) is cut and name in cut.side.dependencies:
                    found[name] = self.take(name, cut).dependencies[name]
                elif name not in self.other(cut).parts and any(self.changed_users(name, cut)):
                    found[name] = _as_dependency(name, self.take(name, cut))
        return tuple(sorted(found.values(), key=lambda dependency: dependency.place))

    def _frozen(self, role: role_order.Role) -> FrozenRole:
        if role.kind in ("before", "own"):
            return self.taken[f"role {role.name}"].side.listed_roles[role.name]
        component = f"component {role.name}"
        sides = self.sides_after(parts.BAKERY) if role.kind == "shipped" else [self.taken[component].side]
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
        for name, side in self.each("env"):
            environment = side.spec.environments[f"envs/{name}"]
            pins += [(f"envs/{name}", environment), *parts.packages_of(side, environment).items()]
        for key in solved.keys() & parts.TOOLS:
            side = self.take(f"pins of {key}")
            if key not in side.spec.environments:
                raise CannotMix(f"This mix needs {key}, for which neither image has pins.")
            pins.append((key, side.spec.environments[key]))
        downloads = {key: pin for key, pin in pins if isinstance(pin, Download)}
        return downloads, {key: pin for key, pin in pins if isinstance(pin, PinnedEnvironment)}

    def _pin(self, component: Component, key: str, request: Archive | Environment) -> Pin:
        """What a side got for the same request. The targets, the system and CUDA have a say in that."""
        name = component.definition.name
        first = self.taken[f"component {name}"]
        for side in (first.side, self.other(first).side):
            there = side.recipe.own.present().get(name)
            pinned = parts.pin(side, key, request)
            if pinned and there and parts.requests(there, side.recipe).get(key) == request:
                return pinned
        raise CannotMix(f"In this mix the component {name} needs a pin of {key} that neither image has.")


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
