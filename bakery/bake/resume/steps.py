"""A bake as a list of steps, each with all that can affect it, and the step from which a changed bake goes on."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bakery.bake import fingerprint, playbook, role_digest
from bakery.bake.resume import reach
from bakery.bake.resume.reach import Reach
from bakery.bake.spec import BuildSpec, FrozenDependency, FrozenRole
from bakery.core import trees
from bakery.core.frozen import FrozenFile, FrozenTree
from bakery.recipe.model import Recipe

Digests = dict[str, str]  # by a name in words, as in `fingerprint.inputs`

PREPARE = "roles/prepare"
FILES = "roles/recipe_files"
_SCRIPTS = "roles/recipe_scripts"
_TITLES = {FILES: "the recipe's files", "roles/recipe_env": "the recipe's env", playbook.UPGRADE: "the upgrade"}
# They add packages and envs to what is there. Other shipped components leave in place what they have installed.
_ADDING_COMPONENTS = ("conda", "devtools")
_OF_THE_BUILDER = ("base image", "disk", "system", "playbook", "packages of python")


@dataclass(frozen=True)
class BakeStep:
    """One role or one script."""

    key: str  # the role's place, and then the name of the script if it is one
    title: str
    inputs: Digests
    lasting: Digests  # what cannot be undone once the step is done. With an empty digest, it can still be changed.
    reach: Reach
    reach_of_handlers: Reach


def of_builder(recipe: Recipe, spec: BuildSpec) -> Digests:
    """What is settled when the builder is launched."""
    inputs = fingerprint.inputs(spec)
    builder = recipe.written.builder
    return {name: inputs[name] for name in _OF_THE_BUILDER if name in inputs} | {
        "builder.instance_type": recipe.instance_type,
        "builder.tmpfs_gib": str(builder.tmpfs_gib),
        "--kernel": str(recipe.own_kernel),
    }


def keys(spec: BuildSpec) -> list[str]:
    """The key of each step, in their order."""
    return [_key(role, script) for role, script in _roles_and_scripts(spec)]


def of(recipe: Recipe, spec: BuildSpec) -> list[BakeStep]:
    """The steps in their order."""
    tracer = _Tracer(recipe, spec)
    return [tracer.step(role, script) for role, script in _roles_and_scripts(spec)]


def _roles_and_scripts(spec: BuildSpec) -> list[tuple[FrozenRole, str | None]]:
    pairs: list[tuple[FrozenRole, str | None]] = []
    for role in spec.roles:
        if playbook.folder_of(role) == _SCRIPTS:
            pairs += [(role, script.name) for script in spec.scripts]
        else:
            pairs.append((role, None))
    return pairs


def _key(role: FrozenRole, script: str | None) -> str:
    return f"{playbook.folder_of(role)}/{script}" if script else playbook.folder_of(role)


def _part_of(role: FrozenRole) -> str:
    """The role's name among the fingerprint's inputs."""
    return f"your role {role.name}" if role.kind in ("before", "own") else f"role {role.name}"


@dataclass(frozen=True)
class _Usable:
    """A role, a collection or a folder of plugins that a role of the user's might use."""

    part: str  # its name among the fingerprint's inputs
    kind: str
    name: str
    files: FrozenTree  # those that may read variables

    def may_be_used_by(self, files: Sequence[FrozenFile]) -> bool:
        if self.kind == "role":
            return reach.may_use_role(files, self.name)
        return self.kind == "collection" and reach.mention(files, self.name)


def _usable(dependency: FrozenDependency) -> _Usable:
    if dependency.kind == "role":
        return _Usable(f"dependency {dependency.name}", "role", dependency.name, dependency.files)
    of_its_roles = tuple(file for file in dependency.files if file.name.startswith("roles/"))
    return _Usable(f"{dependency.kind} {dependency.name}", dependency.kind, dependency.name, of_its_roles)


class _Tracer:
    """Follows each step to the parts of the BuildSpec that can affect it."""

    def __init__(self, recipe: Recipe, spec: BuildSpec) -> None:
        self.recipe = recipe
        self.spec = spec
        self.inputs = fingerprint.inputs(spec)
        self.variables = playbook.variables(spec)
        self.users_roles = [role for role in spec.roles if role.kind != "shipped"]
        self.usable = [_Usable(_part_of(role), "role", role.name, role.files) for role in self.users_roles]
        self.usable += map(_usable, spec.dependencies)

    def step(self, role: FrozenRole, script: str | None) -> BakeStep:
        pins = self._pins(role)
        inputs = {name: self.inputs[name] for name in [_part_of(role), *pins] if name in self.inputs}
        files = list(role.files)
        if self.users_roles[:1] == [role]:
            inputs |= self._add_the_unclaimed(files)
        if role.kind != "shipped":
            inputs |= self._add_what_it_uses(files)
        if script:
            inputs[f"script {script}"] = self.inputs[f"script {script}"]
        its_reach = Reach.of(files)
        inputs |= self._variables_read(its_reach)
        title = f"the script {script}" if script else _TITLES.get(playbook.folder_of(role), f"the role {role.name}")
        return BakeStep(
            key=_key(role, script),
            title=title,
            inputs=inputs,
            lasting={title: "", **self._lasting(role, pins)},
            reach=its_reach,
            reach_of_handlers=Reach.of(file for file in files if "handlers/" in file.name),
        )

    def _pins(self, role: FrozenRole) -> list[str]:
        """The parts that the role installs."""
        if playbook.folder_of(role) == FILES:
            return [f"file {upload.destination}" for upload in self.spec.uploads]
        if playbook.folder_of(role) == playbook.UPGRADE:
            return ["upgrade"]
        component = self.recipe.to_install().get(role.name)
        if component is None or role.kind in ("before", "own"):
            return []
        parts = [f"component {role.name}"]
        parts += [f"archive {name}" for name in component.archives(self.recipe.target)]
        parts += [f"packages of {name}" for name in component.environments(self.recipe.components)]
        return [name for name in parts if name in self.inputs]

    def _lasting(self, role: FrozenRole, pins: Sequence[str]) -> Digests:
        can_change = role.kind != "shipped" or role.name in _ADDING_COMPONENTS or playbook.folder_of(role) == FILES
        lasting = {name: "" if can_change else self.inputs[name] for name in pins}
        if "packages of conda" in lasting:  # the envs lie inside it
            lasting["packages of conda"] = self.inputs["packages of conda"]
        return lasting

    def _add_what_it_uses(self, files: list[FrozenFile]) -> Digests:
        """Add what the files may use, and other roles' variables that they may read. Gives the digests."""
        used: Digests = {}
        while True:
            its_reach = Reach.of(files)
            found: dict[str, tuple[str, FrozenTree]] = {}
            for other in self.usable:
                if other.may_be_used_by(files):
                    found[other.part] = (self.inputs[other.part], other.files)
                for file in other.files:
                    if any(map(its_reach.may_read, reach.variables_set_by(file))):
                        found[f"{file.name} of {other.name}"] = (str(role_digest.of_yaml(file)), (file,))
            if found.keys() <= used.keys():
                return used
            for part in found.keys() - used.keys():
                used[part], tree = found[part]
                files += tree

    def _add_the_unclaimed(self, files: list[FrozenFile]) -> Digests:
        """Add the dependencies that no role names, such as plugins. Any role may use them. Gives their digests."""
        claimed = {part for role in self.users_roles for part in self._add_what_it_uses(list(role.files))}
        unclaimed = {}
        for dependency in map(_usable, self.spec.dependencies):
            if dependency.part not in claimed:
                unclaimed[dependency.part] = self.inputs[dependency.part]
                files += dependency.files
        return unclaimed

    def _variables_read(self, its_reach: Reach) -> Digests:
        digests = {}
        for name, value in self.variables.items():
            is_list_of_steps = name.startswith("bakery_") and name.endswith("_steps")
            if not is_list_of_steps and (name.startswith("ansible_") or its_reach.may_read(name)):
                digests[f"variable {name}"] = trees.digest_of_data(json.dumps(value))
        return digests


def first_to_run(
    steps: Sequence[BakeStep],
    earlier: Sequence[tuple[str, Mapping[str, str]]],
    done: int,
    withheld: Callable[[int], list[tuple[str, int]]],
) -> tuple[int, str]:
    """The number of the step to go on from, and why.

    `earlier` has the key and the inputs of each step of the last run, which finished the first `done`.
    `withheld` is the journal's.
    """
    first, why = _first_that_differs(steps, earlier, done)
    while needed := _needed(steps, first, withheld(first)):
        name, first = needed
        why = f"which sets {name}, a value that is not kept between runs"
    return first, why


def _first_that_differs(
    steps: Sequence[BakeStep], earlier: Sequence[tuple[str, Mapping[str, str]]], done: int
) -> tuple[int, str]:
    for number, (step, (key, inputs)) in enumerate(zip(steps[:-1], earlier[:done], strict=False)):
        if step.key != key:
            return number, "which is new in that place"
        if changes := fingerprint.changed(inputs, step.inputs):
            return number, f"since this changed: {', '.join(changes)}"
    # The clean-up runs in any case.
    return min(done, len(steps) - 1), "the first step that is not done"


def _needed(steps: Sequence[BakeStep], first: int, withheld: list[tuple[str, int]]) -> tuple[str, int] | None:
    """The earliest of the withheld variables that a step from `first` on, or any handler, may read."""
    readers = [step.reach for step in steps[first:]] + [step.reach_of_handlers for step in steps]
    needed = [(name, setter) for name, setter in withheld if any(reader.may_read(name) for reader in readers)]
    return min(needed, key=lambda pair: pair[1], default=None)
