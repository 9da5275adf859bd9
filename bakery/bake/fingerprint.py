"""The fingerprint: the hash of a BuildSpec, made of a digest for each of its parts."""

import functools
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from bakery.bake import role_digest
from bakery.bake.spec import BuildSpec, PinnedEnvironment
from bakery.checks.sources import TARGET_VARIABLES
from bakery.core import frozen, redact, secret_signs, trees

DERIVED = "derived variables"

_SYSTEM_VARIABLES = ("bakery_os", "bakery_arch", "bakery_machine", "bakery_packager", "bakery_user", "bakery_python")
# Like a mirror's address, these say where pinned packages come from, and not what they hold.
_PIP_ADDRESS = re.compile(r"-[if]|--(index-url|extra-index-url|find-links|trusted-host)")


def of(spec: BuildSpec) -> str:
    """The fingerprint of a BuildSpec."""
    return of_inputs(inputs(spec))


def of_inputs(digests: Mapping[str, str]) -> str:
    """The fingerprint of the BuildSpec whose parts have these digests."""
    return trees.digest_of_data(digests)


def inputs(spec: BuildSpec) -> dict[str, str]:
    """A digest for each part, named so that a plan can say which one changed."""
    parts: dict[str, Any] = {
        "base image": spec.base_id,
        "disk": spec.disk.hashed(),
        "playbook": _playbook(spec),
        **of_variables(spec),
        **_roles(spec),
    }
    for upload in spec.uploads:
        parts.setdefault(f"file {upload.destination}", []).append(frozen.digest(upload.files))
    for script in spec.scripts:
        parts[f"script {script.name}"] = [script.user, script.file.sha256]
    if len(spec.scripts) > 1:
        parts["order of scripts"] = [script.name for script in spec.scripts]
    for name, download in spec.downloads.items():
        if download.sha256:
            parts[f"archive {name}"] = download.sha256
    for name, environment in spec.environments.items():
        parts[f"packages of {name}"] = _packages(environment)
    return {name: trees.digest_of_data(value) for name, value in parts.items()}


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The names of the parts that differ."""
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def _playbook(spec: BuildSpec) -> list[Any]:
    rows: list[Any] = [spec.template.sha256]
    for name, tree in spec.playbook.items():
        if name == "callback_plugins":  # it only writes the log
            continue
        for file in tree:
            path = name if file.name == "." else f"{name}/{file.name}"
            rows.append((path, role_digest.of_yaml(file) if path.endswith(".yml") else file.sha256))
    return rows


def of_variables(spec: BuildSpec) -> dict[str, Any]:
    """What is hashed of the variables, by the names of those parts."""
    derived = dict(spec.variables.derived)
    del derived["bakery_recipe"]  # images are looked up by recipe and fingerprint together
    system = [derived.pop(name) for name in _SYSTEM_VARIABLES]
    targets = {name: derived.pop(name) for name in TARGET_VARIABLES}
    if all(role.kind == "shipped" for role in spec.roles):  # none of which minds the order
        targets["bakery_targets"] = sorted(set(targets["bakery_targets"]))
    parts = {
        "system": [*system, spec.os_release],
        "targets": targets,
        "vars": _with_order(_guarded(spec.variables.own, spec.base_id)),
        DERIVED: derived,
    }
    if "bakery_env" in derived:
        parts["env"] = _guarded(derived.pop("bakery_env"), spec.base_id)
    if "bakery_upgrade" in derived:
        parts["upgrade"] = derived.pop("bakery_upgrade")
    users_components = {role.name for role in spec.roles if role.kind == "component"}
    for name, given in spec.variables.components.items():
        options = _guarded(given, spec.base_id)
        parts[f"component {name}"] = _with_order(options) if name in users_components else options
    return parts


def _guarded(variables: Mapping[str, Any], salt: str) -> dict[str, Any]:
    """Variables with a slow hash in place of each secret. The image shows its digests to every user who logs in."""
    guarded = dict(variables)
    for name, value in variables.items():
        if value and redact.shows_signs({name: value}):
            guarded[name] = _slow_hash(json.dumps(value), f"{salt} {name}")
    return guarded


@functools.cache
def _slow_hash(text: str, salt: str) -> str:
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**15, r=8, p=3, maxmem=2**26).hex()


def _with_order(variables: Mapping[str, Any]) -> dict[str, str]:
    """Variables with each value as text. A role may loop over a map, so the order inside a value counts."""
    return {name: json.dumps(value) for name, value in variables.items()}


def _roles(spec: BuildSpec) -> dict[str, Any]:
    yours = [role for role in spec.roles if role.kind in ("before", "own")]
    others = [role for role in spec.roles if role.kind in ("shipped", "component")]
    parts: dict[str, Any] = {
        "order of your roles": [(role.name, role.kind) for role in yours],
        "order of components": [(role.name, role.kind, role.archive_variable) for role in others],
    }
    given = tuple(_texts_in([spec.variables.own, spec.variables.components]))
    users_trees = [role.files for role in spec.roles if role.kind != "shipped"]
    users_trees += [dependency.files for dependency in spec.dependencies if dependency.kind == "role"]

    def of_users_role(name: str, files: frozen.FrozenTree) -> str:
        named_by_others = [path for tree in users_trees for path in role_digest.paths_into(name, tree)]
        return role_digest.of(files, (*given, *named_by_others))

    for role in spec.roles:
        label = "your role" if role.kind in ("before", "own") else "role"
        if role.kind == "shipped":  # none of which takes the name of one of its files from a variable
            parts[f"{label} {role.name}"] = role_digest.of(role.files)
        else:
            parts[f"{label} {role.name}"] = of_users_role(role.name, role.files)
    for dependency in spec.dependencies:
        if dependency.kind == "role":
            parts[f"dependency {dependency.name}"] = of_users_role(dependency.name, dependency.files)
        else:
            parts[f"{dependency.kind} {dependency.name}"] = frozen.digest(dependency.files)
    return parts


def _texts_in(value: Any) -> Iterator[str]:
    """Every text in nested data, keys too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item)


def _packages(environment: PinnedEnvironment) -> list[Any]:
    options = [line for line in environment.pip_options if not _PIP_ADDRESS.match(line)]
    pip = [secret_signs.mask(pin) if " @ " in pin else pin for pin in environment.pip]  # as the lock has them
    return [environment.conda, pip, *options, *environment.compiled]
