"""An image's recipe, rebuilt from its manifest, for the rules and for the variables that follow from it.

Its roles, scripts and files are only names, and its envs have no packages: the stored BuildSpec has those.
"""

import functools
import json
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bakery.bake.mixes.recovery import is_lacking, is_masked
from bakery.bake.spec import BuildSpec
from bakery.catalog import loader, logic, tables
from bakery.catalog.component import Component
from bakery.catalog.components import Components
from bakery.catalog.definition import variable_prefix
from bakery.core import files
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.frozen import FrozenTree
from bakery.core.yamlfile import YamlDocument
from bakery.recipe import env, load
from bakery.recipe.model import Recipe
from bakery.recipe.scripts import Script
from bakery.recipe.written import URL_KEYS, Base, Builder, RecipeFile
from bakery.registry.manifest import Ancestor, Manifest

# What the loader reads of a component's folder, beside its tasks.
DEFINING_FILES = ("meta/component.", "meta/argument_specs.", "defaults/main.")
_Texts = tuple[tuple[str, bytes], ...]  # each after its path


def of(manifest: Manifest, spec: BuildSpec, users_components: Mapping[str, FrozenTree]) -> Recipe:
    """The recipe with its parents. `users_components` are the folders of those that bakery does not ship."""
    recipe = None
    for link in manifest.lineage():
        whole = [
            _component(name, _unmasked(name, options, spec), users_components.get(name), manifest.left_out)
            for name, options in link.resolved_recipe.components.items()
        ]
        written = _written(link, _own_components(whole, recipe), recipe)
        if link.ami_id == manifest.ami_id:
            written = _with_spec(written, spec, recipe)
        resolved = link.resolved_recipe
        if resolved.os not in tables.load().systems:
            cause = f"{link.recipe}:{link.version} is of {resolved.os}, which neither bakery nor {tables.FILE} knows."
            raise BadInput(cause, "Run this in the project's folder.")
        recipe = resolve(link.recipe, written, recipe, rehearsal=manifest.local, own_kernel=manifest.own_kernel)
    assert recipe
    return recipe


def resolve(name: str, written: RecipeFile, parent: Recipe | None, *, rehearsal: bool, own_kernel: bool) -> Recipe:
    """The recipe on this parent. Raises BadInput if it would change what the parent installed."""
    assert written.os and written.arch and written.builder.instance_type
    targets = parent.target.names if parent and written.targets is None else written.targets
    own, whole = load.inherit(written.components, parent, YamlDocument(places={(): name}))
    return Recipe(
        name=name,
        path=Path(f"{name}.yaml"),
        written=written,
        parent=parent,
        target=tables.load().target(written.os, written.arch, targets or ()),
        disk_gib=max(written.builder.disk_gib or 0, parent.disk_gib if parent else 0),
        instance_type=written.builder.instance_type,
        own=own,
        components=whole,
        rehearsal=rehearsal,
        own_kernel=own_kernel,
    )


def steps(roles: Iterable[tuple[str, str]], scripts: Iterable[tuple[str, Any]], destinations: Iterable[str]) -> Json:
    """The keys of a recipe that name these roles (with their kinds), scripts (with their users) and files."""
    listed = list(roles)
    return {
        "before": tuple(Path("/", name) for name, kind in listed if kind == "before"),
        "roles": tuple(Path("/", name) for name, kind in listed if kind == "own"),
        "scripts": tuple(Script(file=Path(name), user=user) for name, user in scripts),
        "files": {Path(f"/{index}", Path(target).name): target for index, target in enumerate(destinations)},
    }


def _written(link: Ancestor, components: Iterable[Component], parent: Recipe | None) -> RecipeFile:
    """The keys of one link, without what it only inherits, so that it follows another parent in that."""
    resolved = link.resolved_recipe
    stored = resolved.plain()
    builder = {key: value for key, value in stored["builder"].items() if key in Builder.model_fields}
    if parent and parent.disk_gib == builder["disk_gib"]:
        del builder["disk_gib"]
    targets = tuple(resolved.targets)
    return RecipeFile.model_construct(
        os=resolved.os,
        arch=stored["arch"],
        base=Base.model_construct(**resolved.base),
        targets=None if parent and parent.target.names == targets else targets,
        builder=Builder.model_construct(**builder),
        components=Components.of(components),
        env=_own_env(stored.get("env", {}), parent),
        upgrade=stored.get("upgrade", "none"),
        secrets=tuple(stored.get("secrets", ())),
        tags={key: value for key, value in resolved.tags.items() if not is_masked([key, value])},
        waive=tuple(stored.get("waive", ())),
    )


def _with_spec(written: RecipeFile, spec: BuildSpec, parent: Recipe | None) -> RecipeFile:
    """The image's own keys, with what its BuildSpec knows better than its manifest."""
    installed = {role.name for role in spec.roles if role.kind in ("shipped", "component")}
    inherited = parent.components.present() if parent else {}
    # The manifest cannot show whether a child repeats a component with its parent's options.
    components = [
        component
        for name, component in written.components.present().items()
        if name in installed or component != inherited.get(name)
    ]
    keys = steps(
        [(role.name, role.kind) for role in spec.roles],
        [(script.name, script.user) for script in spec.scripts],
        [upload.destination for upload in spec.uploads],
    )
    keys["components"] = Components.of(components)
    keys["vars"] = spec.variables.own
    keys["env"] = _own_env(spec.variables.derived.get("bakery_env", {}), parent)
    return written.model_copy(update=keys)


def _own_components(whole: Iterable[Component], parent: Recipe | None) -> list[Component]:
    inherited = parent.components.present() if parent else {}
    own = []
    for component in whole:
        below = inherited.get(component.definition.name)
        if below is None:
            own.append(component)
        elif additions := component.additions_over(below):
            own.append(additions)
    return own


def _own_env(whole: Mapping[str, str], parent: Recipe | None) -> dict[str, str]:
    """What a recipe's `env` must say for its image to have these variables."""
    inherited = parent.env if parent else {}
    own = {}
    for name, value in whole.items():
        below = inherited.get(name)
        if value == below:
            continue
        own[name] = value
        if below and f":{below}:" in f":{value}:":
            extension = f":{value}:".replace(f":{below}:", f":${name}:", 1)[1:-1]
            if env.inherited([{name: below}, {name: extension}])[name] == value:
                own[name] = extension
    return own


def _unmasked(name: str, options: Json, spec: BuildSpec) -> Json:
    """A component's options, with those secrets that have been found again."""
    variables = spec.variables.components.get(name, {})
    prefix = variable_prefix(name)
    return {key: variables.get(prefix + key, value) if is_masked(value) else value for key, value in options.items()}


def _component(name: str, options: Json, folder: FrozenTree | None, left_out: Collection[str]) -> Component:
    """The component with these options, by the files that it had then if it is a user's."""
    options = _with_whole_urls(options)
    bare = _bare_texts(name, options, is_left_out=name in left_out)
    try:
        if folder is None and name in loader.shipped_folders():
            kind = loader.load_alone(loader.shipped_folders()[name])
        else:
            kind = _load(name, _defining_texts(folder or ()) or bare)
        if issubclass(kind, logic.Conda):
            envs = {env_name: {"aliases": each.get("aliases", [])} for env_name, each in options["envs"].items()}
            options = options | {"envs": envs}
        return kind.model_validate(options)
    except (BadInput, ValidationError):
        # Such as for a masked value that has a format, or an option that bakery has dropped since.
        return _load(name, bare).model_validate(options)


def _with_whole_urls(options: Json) -> Json:
    """The manifest keeps a local file as `file:NAME`, which is no URL."""
    whole: Json = {}
    for key, value in options.items():
        if isinstance(value, dict):
            whole[key] = _with_whole_urls(value)
        elif key in URL_KEYS and isinstance(value, str) and value.startswith("file:"):
            whole[key] = f"file:///{value.removeprefix('file:')}"
        else:
            whole[key] = value
    return whole


def _defining_texts(folder: FrozenTree) -> _Texts:
    """None at all unless each is at hand."""
    defining = [file for file in folder if file.name.startswith(DEFINING_FILES)]
    if any(map(is_lacking, defining)):
        return ()
    return tuple((file.name, file.read()) for file in defining)


def _bare_texts(name: str, options: Json, is_left_out: bool) -> _Texts:
    """The files of a component that takes these options, and of which nothing else is known."""
    declared = {variable_prefix(name) + key: {"type": "raw"} for key in options}
    text = json.dumps({"argument_specs": {"main": {"options": declared}}})
    meta = json.dumps({"only_for_a_kernel": is_left_out})
    return ("meta/argument_specs.yml", text.encode()), ("meta/component.yml", meta.encode())


@functools.cache  # the same files must give the same class, since models of two classes are never equal
def _load(name: str, texts: _Texts) -> type[Component]:
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        folder = Path(scratch, name)
        for path, text in [*texts, ("tasks/main.yml", b"[]")]:
            files.write_atomic(folder / path, text)
        kind = loader.load_alone(folder)
    # A finding would otherwise point into the folder that is gone.
    kind.definition = replace(kind.definition, where=lambda _: str(loader.FOLDER / name))
    return kind
