"""Pinning roles and their dependencies.

`ansible-galaxy` installs each role. It does not say where a dependency came from, so those are followed here.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bakery.core import files, progress, trees
from bakery.core.errors import BadInput
from bakery.recipe.dependencies import contents, tasks
from bakery.recipe.galaxy import requirements, resolver
from bakery.recipe.galaxy.requirements import Requirement
from bakery.recipe.galaxy.resolver import Resolver
from bakery.recipe.lock.lockfile import GalaxyPin


def pin(run: Resolver, wanted: Sequence[Requirement], old: Mapping[str, GalaxyPin]) -> dict[str, GalaxyPin]:
    """A pin for each role, with its files in the cache. As with `ansible-galaxy`, the first to name a role decides."""
    pins: dict[str, GalaxyPin] = {}
    chosen = {each.name: each for each in wanted}
    level = list(wanted)
    while level:
        pins |= _pin_level(run, level, old)
        users, level = level, []
        for user in users:
            for needed in _dependencies(user, run.store.folder(user.name, pins[user.name].sha256)):
                if needed.name not in chosen:
                    chosen[needed.name] = needed
                    level.append(needed)
                elif pins[user.name] != old.get(user.name):
                    _warn_of_other_version(needed, chosen[needed.name])
    return pins


def _pin_level(run: Resolver, level: Sequence[Requirement], old: Mapping[str, GalaxyPin]) -> dict[str, GalaxyPin]:
    kept = {each.name: old[each.name] for each in level if each.name in old and resolver.answers(old[each.name], each)}
    missing = [each for each in level if not run.is_cached(each, _only(kept, each.name))]
    exact = {each.name: run.to_fetch(each, kept.get(each.name)) for each in missing}
    with resolver.restoring(is_pinned=exact.keys() <= kept.keys()):
        folders = _install(run, list(exact.values()))

    pins = dict(kept)
    for each in missing:
        folder = folders[each.name]
        version = installed_version(folder) if each.origin == "galaxy" else each.version
        pins[each.name] = resolver.pin_of(each, exact[each.name], version, run.store.add("role", each.name, folder))
        run.require_same(each, _only(kept, each.name), _only(pins, each.name))
    return pins


def _only(pins: Mapping[str, GalaxyPin], name: str) -> dict[str, GalaxyPin]:
    return {name: pins[name]} if name in pins else {}


def _install(run: Resolver, wanted: Sequence[Requirement]) -> dict[str, Path]:
    """The folder of each role. `ansible-galaxy` takes no folder as a source, and one needs no install."""
    folders = {each.name: _role_folder(each) for each in wanted if each.origin == "path" and each.path.is_dir()}
    if others := [each for each in wanted if each.name not in folders]:
        top = run.client.install_roles(others)
        folders |= {each.name: top / each.name for each in others}
    return folders


def _role_folder(wanted: Requirement) -> Path:
    if not any((wanted.path / part).is_dir() for part in ("tasks", "meta")):
        cause = f"{wanted.where}: {wanted.path} is not a role: it has no tasks folder."
        raise BadInput(cause, "Correct the path. A collection belongs under `collections`.")
    return wanted.path


def installed_version(folder: Path) -> str:
    """The version of a role that `ansible-galaxy` has just installed from Galaxy."""
    about = tasks.as_map(tasks.data_of(files.read_bytes(folder / "meta/.galaxy_install_info")))
    return str(about["version"])


def _dependencies(user: Requirement, folder: Path) -> Iterator[Requirement]:
    """The roles that a role's `meta` names, as far as it says where to get them."""
    found = contents.of(folder, trees.Latitude(), None)
    entries = []
    if file := found.first("meta/main"):
        entries += tasks.as_list(tasks.as_map(tasks.data_of(found.read(file))).get("dependencies"))
    if file := found.first("meta/requirements"):
        entries += tasks.as_list(tasks.data_of(found.read(file)))
    for entry in entries:
        if isinstance(entry, str | dict):
            needed = requirements.role(entry, f"{user.where}, through {user.name}", user.folder)
            if _can_be_fetched(needed):
                yield replace(needed, is_a_dependency=True)


def _can_be_fetched(needed: Requirement) -> bool:
    """A name without a dot is the project's own role, and one with two is a collection's."""
    if needed.origin == "path" or not requirements.is_role_name(needed.name):
        return False
    return needed.origin != "galaxy" or needed.source.count(".") == 1


def _warn_of_other_version(needed: Requirement, chosen: Requirement) -> None:
    if needed.version and needed.version != chosen.version:
        progress.warn(
            f"{needed.where}: {needed} is wanted at {needed.version}, "
            f"but {chosen.where} comes first and takes {chosen.version or 'the newest'}."
        )
