"""Finding a component's role folder and loading it. Shipped ones and a project's own load alike."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import cast

from pydantic import create_model

from bakery.catalog import download_template, logic, options, role_files
from bakery.catalog.component import Component, ComponentWithDownload, DownloadOptions
from bakery.catalog.definition import DEFAULT_ORDER, ComponentFile, Definition, variable_prefix
from bakery.catalog.options import REMEDY, Option
from bakery.catalog.role_files import RoleFile
from bakery.core import assets, redact
from bakery.core.errors import BadInput, suggest
from bakery.core.validation import validate
from bakery.core.yamlfile import YamlDocument

FOLDER = Path("components")
_META = "meta/component"
_SPECS = "meta/argument_specs"
# The names of other downloads in the lock, and the starts of variables that are not a component's.
_TAKEN_NAMES = ("fabric_manager", "nvlsm", "micromamba")
_TAKEN_PREFIXES = ("ansible_", "bakery_")
# What any role may declare that it reads, beside its own options and those of the components that it requires.
_PLAYBOOK_VARIABLES = ("bakery_", "kernel_release", "kernel_compiler")


def shipped_folders() -> dict[str, Path]:
    """The shipped roles that are components, by name."""
    return {path.parents[1].name: path.parents[1] for path in sorted(assets.ROLES.glob(f"*/{_META}.yml"))}


def project_folders() -> dict[str, Path]:
    """Every folder in the project's components/, by name."""
    paths = sorted(FOLDER.absolute().glob("[!._]*"))
    return {path.name: path for path in paths if path.is_dir()}


def folders() -> dict[str, Path]:
    """All components by name. A project's folder hides a shipped component only if it has a component.yml."""
    found = shipped_folders()
    for name, folder in project_folders().items():
        if name not in found or role_files.find(folder, _META):
            found[name] = folder
    return found


def load(role: Path) -> type[Component]:
    """The model of a component's options. Its `definition` has the rest of the folder's data."""
    kind = load_alone(role)
    for index, name in enumerate(kind.definition.meta.requires):
        # Only the name is looked for, so that what no recipe uses is never parsed.
        if not (FOLDER / name).is_dir() and not role_files.find(assets.ROLES / name, _META):
            cause = f"requires: there is no component '{name}'. {suggest(name, folders())}"
            raise BadInput(f"{kind.definition.where(('requires', index))}: {cause}", REMEDY)
    return kind


def load_alone(role: Path) -> type[Component]:
    """As `load`, without looking in the project for the components that it requires."""
    return _load(_read(role))


def with_requirements(name: str) -> list[Definition]:
    """The definitions of a component and of all that it requires, directly or not."""
    available = folders()
    found: dict[str, Definition] = {}
    waiting = [name]
    while waiting:
        current = waiting.pop()
        if current not in found:
            found[current] = load(available[current]).definition
            waiting += found[current].meta.requires
    return list(found.values())


def load_all() -> tuple[dict[str, type[Component]], dict[str, BadInput]]:
    """By name, the components that load, and the errors of those that do not."""
    kinds, errors = {}, {}
    for name, folder in folders().items():
        try:
            kinds[name] = load(folder)
        except BadInput as error:
            errors[name] = error
    return kinds, errors


@dataclass(frozen=True)
class _Source:
    """All of a role folder that its model depends on."""

    role: Path
    meta: RoleFile
    specs: RoleFile
    defaults: RoleFile


def _read(role: Path) -> _Source:
    if role.parent != assets.ROLES:
        _require_free_name(role)
        _require_tasks(role)
        _require_nothing_astray(role)
    meta = role_files.read(role, _META)
    specs = role_files.read(role, _SPECS)
    return _Source(role, meta, specs, role_files.read(role, "defaults/main"))


def _first_line(role: Path) -> str:
    """The place for a mistake in the folder as a whole."""
    meta = role_files.find(role, _META)
    return f"{role_files.shown(meta)}:1" if meta else role_files.shown(role)


def _require_free_name(role: Path) -> None:
    name = role.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        cause = "a component's name has a letter, then up to 63 letters, digits, - and _."
        raise BadInput(f"{_first_line(role)}: {cause}", "Rename the folder.")
    is_other_role = (assets.ROLES / name).is_dir() and name not in shipped_folders()
    if is_other_role or name in _TAKEN_NAMES or variable_prefix(name).startswith(_TAKEN_PREFIXES):
        raise BadInput(f"{_first_line(role)}: bakery uses the name '{name}' itself.", "Rename the folder.")


def _require_tasks(role: Path) -> None:
    if not role_files.find(role, "tasks/main"):
        cause = f"{role.name} is not a role: {role_files.shown(role / 'tasks/main.yml')} is missing."
        raise BadInput(f"{_first_line(role)}: {cause}", "Add that file, with the tasks that install it.")
    tasks = role_files.read(role, "tasks/main").parse()
    if not isinstance(tasks.data, list | None):
        raise BadInput(f"{tasks.where(())}: expected a list of tasks.", "Start each task with `- name:`.")


def _require_nothing_astray(role: Path) -> None:
    """Refuse a file that was meant as the component's data or options, and that would be passed over in silence."""
    candidates = sorted([*role.glob("*.y*ml"), *role.glob("meta/*.y*ml")])
    for stem in (_META, _SPECS):
        if role_files.find(role, stem):
            continue
        for path in candidates:
            if difflib.get_close_matches(path.stem.lower(), [Path(stem).name], cutoff=0.85):
                cause = f"{role_files.shown(path)}:1: bakery does not read this file."
                raise BadInput(cause, f"Move it to {role_files.shown(role / stem)}.yml.")
    main = role_files.read(role, "meta/main")
    if not role_files.find(role, _SPECS) and re.search(r"^argument_specs:", main.text, re.MULTILINE):
        cause = f"{main.parse().where(('argument_specs',))}: bakery does not read options from this file."
        raise BadInput(cause, f"Move `argument_specs` to {role_files.shown(role / _SPECS)}.yml.")


@lru_cache(maxsize=256)
def _load(source: _Source) -> type[Component]:
    """Remembered by the files' text, so that neither an edit nor another working folder meets a stale result."""
    name = source.role.name
    prefix = variable_prefix(name)
    document = source.meta.parse()
    meta = validate(ComponentFile, role_files.without_blanks(document.data), document.where, REMEDY)
    base = _base_class(name, meta, document)

    specs = source.specs.parse()
    given = (*_PLAYBOOK_VARIABLES, *map(variable_prefix, meta.requires))
    declared = options.by_key(options.declared(specs), specs, prefix, given)
    _require_no_clash(declared, base, specs, prefix)
    own = {key: option for key, option in declared.items() if key not in _computed(base, meta)}
    _require_known_options(meta, own, document, prefix)
    _require_options_of_logic(base, own, document)

    defaults = source.defaults.parse()
    if not isinstance(defaults.data, dict | None):
        raise BadInput(f"{defaults.where(())}: expected a map of variables and their values.", REMEDY)
    fields = options.FieldMaker(specs, defaults, prefix, meta.formats).fields(own, base.model_fields)
    kind = cast(type[Component], create_model(options.class_name(name), __base__=base, **fields))
    kind.definition = Definition(
        name=name,
        role=source.role,
        meta=meta,
        order=_order(source.role, meta),
        secret_options=_secret_keys(own),
        where=document.where,
    )
    return kind


def _base_class(name: str, meta: ComponentFile, document: YamlDocument) -> type[Component]:
    if meta.logic is None:
        return Component if meta.download is None else ComponentWithDownload
    # A class names its archives and environments in the lock, so it serves the component of its own name alone.
    base: type[Component] | None = getattr(logic, meta.logic, None)
    if name not in shipped_folders() or meta.logic != options.class_name(name) or base is None:
        raise BadInput(f"{document.where(('logic',))}: logic: bakery has no class '{meta.logic}' for {name}.", REMEDY)
    if meta.download is not None:
        cause = f"download: the class {meta.logic} chooses the download."
        raise BadInput(f"{document.where(('download',))}: {cause}", "Remove `download` or `logic`.")
    return base


def _computed(base: type[Component], meta: ComponentFile) -> set[str]:
    """The variables that bakery gives the role itself, without their prefix."""
    computed = set(base.computed)
    if meta.download is not None:
        computed.add("archive")
    if meta.compiled_for_gpus:
        computed |= {"gencode", "architectures"}
    return computed


def _secret_keys(own: Mapping[str, Option]) -> tuple[str, ...]:
    return tuple(key for key, option in own.items() if option.no_log or redact.is_secret_name(key))


def _require_no_clash(declared: Mapping[str, Option], base: type[Component], specs: YamlDocument, prefix: str) -> None:
    if not issubclass(base, DownloadOptions):
        return
    for key in DownloadOptions.model_fields:
        if key in declared:
            where = specs.where((*options.OPTIONS_PATH, prefix + key))
            cause = f"a component with a download takes `{key}` already, and its role gets {prefix}archive instead."
            raise BadInput(f"{where}: {cause}", f"Remove {prefix}{key}.")


def _require_known_options(meta: ComponentFile, own: Mapping[str, Option], document: YamlDocument, prefix: str) -> None:
    """What component.yml says of options must be of options that the role has."""
    if meta.download is not None:
        scalars = [key for key, option in own.items() if option.is_scalar or option.type == "raw"]
        problem = download_template.problem(meta.download, prefix, scalars, _secret_keys(own))
        if problem:
            raise BadInput(f"{document.where(('download',))}: download: {problem}", REMEDY)
    for key in meta.formats:
        if key not in own:
            cause = f"formats: there is no option '{key}' in meta/argument_specs.yml. {suggest(key, own)}"
            raise BadInput(f"{document.where(('formats', key))}: {cause}", REMEDY)
    for key, option in (("releases", meta.releases.option), ("rules", "version")):
        if key in meta.model_fields_set and option not in own:
            cause = f"{key}: there is no option '{option}' in meta/argument_specs.yml."
            raise BadInput(f"{document.where((key,))}: {cause}", REMEDY)


def _require_options_of_logic(base: type[Component], own: Mapping[str, Option], document: YamlDocument) -> None:
    for key, field in base.model_fields.items():
        if field.is_required() and key not in own:
            cause = f"logic: {base.__name__} reads the option '{key}', which meta/argument_specs.yml lacks."
            raise BadInput(f"{document.where(('logic',))}: {cause}", REMEDY)


def _order(role: Path, meta: ComponentFile) -> int:
    """A component that hides a shipped one takes its place in the order, unless it names another."""
    if meta.order is not None:
        return meta.order
    hidden = shipped_folders().get(role.name)
    if hidden and hidden != role:
        return load(hidden).definition.order
    return DEFAULT_ORDER
