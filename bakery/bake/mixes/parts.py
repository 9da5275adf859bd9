"""An image as parts, each of which a mix can take from either side. A part's name is that of its change."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bakery.bake import freeze_envs
from bakery.bake.mixes.recovery import is_lacking, is_masked, local_packages, pin_of
from bakery.bake.mixes.side import Side
from bakery.bake.spec import BuildSpec, Download, FrozenScript, PinnedEnvironment
from bakery.catalog import logic
from bakery.catalog.component import Archive, Component, Environment
from bakery.core import download, frozen, redact
from bakery.core.files import decode_text
from bakery.core.frozen import FrozenFile, FrozenTree
from bakery.recipe.model import Recipe

BASE = "base"
BAKERY = "bakery"
DISK = "disk"
TARGETS = "targets"
OWN_KERNEL = "--kernel"
UPGRADE = "upgrade"
ORDER_OF_ROLES = "order of roles"
ORDER_OF_SCRIPTS = "order of scripts"
# The envs that bakery adds by itself, when others or the system need them.
TOOLS = ("micromamba", "python")
ENV_VARIABLES = "conda_variables"
WHOLE = ""  # the key of a fact that is all there is to say

_LOCAL_REPOSITORY = re.compile(r"git\+(file://\S+)@")

Pin = Download | PinnedEnvironment


@dataclass(frozen=True)
class Part:
    """Something that can change by itself."""

    identity: Any  # equal on both sides if it has not changed
    facts: Mapping[str, str] = field(default_factory=dict)  # what may be shown of it
    lacks: tuple[str, ...] = ()  # each piece that is not at hand, in words


def of(side: Side, script_keys: Mapping[str, str]) -> dict[str, Part]:
    """The image's parts, in the order of a bake. `script_keys` give the name under which each script is compared."""
    spec, written = side.spec, side.recipe.written
    masked = side.stored.spec.variables
    parts = {BASE: _base(side), BAKERY: _bakery(side), DISK: _disk(side)}
    parts[TARGETS] = Part(written.targets, {WHOLE: ", ".join(side.recipe.target.names) or "none"})
    parts[OWN_KERNEL] = Part(side.recipe.own_kernel, {WHOLE: "given" if side.recipe.own_kernel else "not given"})
    for name, component in side.recipe.own.present().items():
        parts[f"component {name}"] = _component(side, name, component)
    for key, environment in spec.environments.items():
        if key in TOOLS:
            parts[f"pins of {key}"] = Part(pin_identity(environment), pin_facts(key, environment))
        elif key.startswith("envs/"):
            parts[f"env {key.removeprefix('envs/')}"] = _conda_env(side, key, environment)
    for destination in dict.fromkeys(upload.destination for upload in spec.uploads):
        trees = [upload.files for upload in spec.uploads if upload.destination == destination]
        files = tuple(file for tree in trees for file in tree)
        parts[f"file {destination}"] = Part(frozen.digest(files), _file_facts(files), _lacking(files))
    for name, value in written.env.items():
        parts[f"environment variable {name}"] = _value(side, "env", value, masked.derived["bakery_env"][name])
    for script, as_stored in zip(spec.scripts, side.stored.spec.scripts, strict=True):
        parts[f"script {script_keys[script.name]}"] = _script(script, as_stored.file.content)
    for name, role in side.listed_roles.items():
        part = _role(role.files, side.stored.inputs.get(f"your role {name}"), role.kind)
        place = "before" if role.kind == "before" else "roles"
        parts[f"role {name}"] = replace(part, facts={"under": place, **part.facts})
    parts[UPGRADE] = Part(written.upgrade, {WHOLE: written.upgrade})
    for name, dependency in side.dependencies.items():
        parts[name] = _dependency(side, name) if dependency.kind != "collection" else _collection(side, name)
    for name, value in written.vars.items():
        parts[f"variable {name}"] = _value(side, "vars", value, masked.own[name])
    for name in written.secrets:
        parts[f"secret {name}"] = Part(name, {WHOLE: "listed"})
    return parts


def requests(component: Component, recipe: Recipe) -> dict[str, Archive | Environment]:
    """What the component downloads and solves in this recipe, by the names in the lock. conda's envs are apart."""
    solved = {key: each for key, each in component.environments(recipe.components).items() if "/" not in key}
    return {**component.archives(recipe.target), **solved}


def pin(side: Side, key: str, request: Archive | Environment) -> Pin | None:
    """What the side's bake got for a request."""
    return side.spec.downloads.get(key) if isinstance(request, Archive) else side.spec.environments.get(key)


def pin_identity(pinned: Pin) -> Any:
    if isinstance(pinned, Download):
        return pinned.sha256
    return pinned.conda, [redact.text(line) for line in pinned.pip], pinned.compiled


def pin_facts(key: str, pinned: Pin) -> dict[str, str]:
    if isinstance(pinned, Download):
        return {f"archive {key}": _short(pinned.sha256)} if pinned.sha256 else {}
    return {name: redact.text(version) for name, version in pin_of(pinned).versions().items()}


def pin_lacks(key: str, pinned: Pin) -> list[str]:
    if isinstance(pinned, PinnedEnvironment):
        masked = [line for line in (*pinned.pip_options, *pinned.pip) if is_masked(line)]
        repositories = map(download.local_path, _LOCAL_REPOSITORY.findall("\n".join(pinned.pip)))
        gone = [f"the repository {path}" for path in repositories if path and not path.exists()]
        return [*(f"the credentials in {line}" for line in masked), *gone]
    if pinned.file and is_lacking(pinned.file):
        return [f"the file {pinned.url.removeprefix('file:')}"]
    return [f"the credentials in the address of {key}"] if is_masked(pinned.url) else []


def packages_of(side: Side, environment: PinnedEnvironment) -> dict[str, Download]:
    """The uploads of an env's packages that were local files."""
    names = [freeze_envs.upload_name(path.name, sha256) for path, sha256 in local_packages(environment).items()]
    return {name: side.spec.downloads[name] for name in names}


def env_variables(spec: BuildSpec, name: str) -> dict[str, str]:
    """The `variables` of a conda env's file."""
    return dict(spec.variables.components["conda"].get(ENV_VARIABLES, {}).get(name, {}))


def shipped_trees(side: Side) -> dict[str, FrozenTree]:
    """bakery's own files that the bake had, by their paths."""
    roles = {f"roles/{role.name}": role.files for role in side.spec.roles if role.kind == "shipped"}
    playbook = {name: tree for name, tree in side.spec.playbook.items() if name != "callback_plugins"}
    return {"Packer's template": (side.spec.template,), **playbook, "checks": side.spec.checks.shared, **roles}


def _base(side: Side) -> Part:
    manifest = side.manifest
    parent = manifest.parent
    lacks = []
    if side.base is None and parent:
        lacks.append(f"the parent {parent.recipe}:{parent.version}, which has been pruned")
    elif side.base is None:
        lacks.append(f"the AMI {manifest.base.ami_id}, which is gone")
    for name, variables in side.spec.variables.components.items():
        if name not in side.recipe.own.present():
            lacks += _masked(variables)
    shown = parent.version if parent else f"{manifest.base.name} ({manifest.base.ami_id})"
    return Part(manifest.base.ami_id, {WHOLE: shown}, tuple(lacks))


def _bakery(side: Side) -> Part:
    """`changes` compares the files, since a role that only one side runs is no change of bakery's."""
    todays = side.todays_variables.derived
    unlike_todays = {name: value for name, value in side.spec.variables.derived.items() if todays.get(name) != value}
    lacks = _lacking(file for tree in shipped_trees(side).values() for file in tree)
    return Part(unlike_todays, {"version": side.manifest.client.bakery}, lacks)


def _disk(side: Side) -> Part:
    disk = side.spec.disk
    facts = {"GiB": disk.gib, "type": disk.kind, "IOPS": disk.iops, "MiB/s": disk.throughput, "KMS key": disk.kms_key}
    facts["encryption"] = None if disk.encrypted else "none"
    own_size = side.recipe.written.builder.disk_gib or 0
    return Part(replace(disk, gib=own_size), {name: str(value) for name, value in facts.items() if value})


def _component(side: Side, name: str, component: Component) -> Part:
    """`changes` compares the pins, since one may move with the targets or with another component."""
    variables = component.variables(replace(side.recipe.target, names=(), types=()))
    options = dict(side.manifest.resolved_recipe.components[name])
    if isinstance(component, logic.Conda):
        variables = {key: value for key, value in variables.items() if key not in component.computed}
        del options["envs"]
    facts = {key: _text(value) for key, value in options.items()}
    lacks = _masked(side.spec.variables.components.get(name, {}))
    identity: list[Any] = [json.dumps(variables), side.stored.inputs.get(f"component {name}") if lacks else None]
    role = side.other_roles.get(name)
    if role and role.kind == "component":
        of_role = _role(role.files, side.stored.inputs.get(f"role {name}"), role.kind)
        identity.append(of_role.identity)
        facts |= of_role.facts
        lacks += of_role.lacks
    for key, request in requests(component, side.recipe).items():
        if pinned := pin(side, key, request):
            facts = facts | {fact: text for fact, text in pin_facts(key, pinned).items() if fact not in facts}
            lacks += pin_lacks(key, pinned)
    return Part(identity, facts, tuple(lacks))


def _conda_env(side: Side, key: str, environment: PinnedEnvironment) -> Part:
    name = key.removeprefix("envs/")
    conda = side.recipe.own.conda
    aliases = conda.envs[name].aliases if conda else ()
    variables = env_variables(side.spec, name)
    shown = _text(env_variables(side.stored.spec, name))
    facts = pin_facts(key, environment) | {"aliases": ", ".join(aliases), "variables": shown}
    lacks = [*pin_lacks(key, environment), *_masked(variables)]
    for upload_name, package in packages_of(side, environment).items():
        lacks += pin_lacks(upload_name, package)
    return Part([side.stored.inputs.get(f"packages of {key}"), aliases, variables], facts, tuple(lacks))


def _script(script: FrozenScript, stored_content: bytes | None) -> Part:
    """A name such as run-2 says little, so one line is shown as it is. The record has no text that holds a secret."""
    lines = decode_text(stored_content, script.name).splitlines() if stored_content else []
    facts = {WHOLE: lines[0] if len(lines) == 1 else _short(script.file.sha256), "user": script.user}
    return Part([script.user, script.file.sha256], facts, _lacking([script.file]))


def _role(files: FrozenTree, digest: str | None, kind: str) -> Part:
    """The fingerprint's digest passes over comments. It passes over checks too, but those can fail a gate."""
    checks = frozen.digest(tuple(file for file in files if file.name.startswith("checks/")))
    return Part([digest, checks, kind], _file_facts(files), _lacking(files))


def _dependency(side: Side, name: str) -> Part:
    dependency = side.dependencies[name]
    digest = side.stored.inputs.get(f"dependency {dependency.name}" if dependency.kind == "role" else name)
    return _role(dependency.files, digest, "dependency")


def _collection(side: Side, name: str) -> Part:
    dependency = side.dependencies[name]
    digest = side.stored.inputs.get(name)
    lacks = ("its files",) if is_lacking(dependency.files[0]) else ()
    return Part(digest, {WHOLE: f"{dependency.version or ''} {_short(digest)}".strip()}, lacks)


def _value(side: Side, digest_name: str, value: Any, as_stored: Any) -> Part:
    """Two values that are both masked may differ, unless the digests of all such values are equal."""
    if is_masked(value):
        return Part(side.stored.inputs.get(digest_name), {WHOLE: _text(as_stored)}, ("its masked value",))
    return Part([json.dumps(value)], {WHOLE: _text(as_stored)})


def _masked(variables: Mapping[str, Any]) -> list[str]:
    return [f"the masked value of {name}" for name, value in variables.items() if is_masked(value)]


def _lacking(files: Iterable[FrozenFile]) -> tuple[str, ...]:
    return tuple("its content" if file.name == "." else f"the file {file.name}" for file in files if is_lacking(file))


def _file_facts(files: FrozenTree) -> dict[str, str]:
    return dict(_each_file_fact(files))


def _each_file_fact(files: FrozenTree) -> Iterator[tuple[str, str]]:
    for file in files:
        name = WHOLE if file.name == "." else file.name
        if file.link:
            yield name, f"-> {file.link}"
            continue
        if file.sha256:
            yield name, _short(file.sha256)
        yield f"mode of {name}" if name else "mode", f"{file.mode:o}"


def _short(sha256: str | None) -> str:
    return f"sha256:{(sha256 or '')[:8]}"


def _text(value: Any) -> str:
    """A value as a recipe would spell it. Text that could be taken for anything else is quoted."""
    if isinstance(value, str) and re.fullmatch(r"\S(.*\S)?", value):
        return value
    return json.dumps(value, ensure_ascii=False)
