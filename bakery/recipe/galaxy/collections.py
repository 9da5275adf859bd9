"""Pinning collections and their dependencies.

Those from git, an address or a path are installed one by one, which shows what came from where. `ansible-galaxy`'s
solver then chooses the versions of the rest.
"""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bakery.core import files
from bakery.core.errors import BadInput
from bakery.recipe.galaxy import requirements, resolver
from bakery.recipe.galaxy.requirements import Requirement
from bakery.recipe.galaxy.resolver import Resolver
from bakery.recipe.lock.lockfile import GalaxyPin

_MANIFEST = "MANIFEST.json"
_DESCRIBING = ("namespace", "name", "version", "dependencies")

Pinned = dict[str, GalaxyPin]


def pin(run: Resolver, wanted: Sequence[Requirement], old: Pinned, is_same_request: bool) -> Pinned:
    """A pin for each collection, with its files in the cache. An old pin moves only if it has to."""
    direct = _pin_direct(run, [each for each in wanted if each.origin != "galaxy"], old)
    named = {each.name: each for each in wanted if each.origin == "galaxy"}
    kept = {name: pin for name, pin in old.items() if name not in direct and _still_fits(pin, named.get(name))}
    if not (named or any(_dependencies_by_name(run, name, pin) for name, pin in direct.items())):
        return direct
    _restore(run, kept, named)
    pins = direct | kept
    needed = _reached(run, [*direct, *named], pins)
    if not (is_same_request and pins == old and needed <= pins.keys()):
        for name in sorted(needed - direct.keys()):
            run.require_network(_asked_for(name, named))
        pins = _solve(run, named, direct, kept) | direct
        needed = _reached(run, [*direct, *named], pins)
    return {name: pin for name, pin in pins.items() if name in needed}


def _still_fits(pin: GalaxyPin, wanted: Requirement | None) -> bool:
    if wanted:
        return resolver.answers(pin, wanted)
    return pin.origin == "galaxy" and not (pin.source or pin.wanted)


def _pin_direct(run: Resolver, wanted: Sequence[Requirement], old: Pinned) -> Pinned:
    """The collections that have an address of their own, and those that these name by an address."""
    pins: Pinned = {}
    queue = list(wanted)
    for each in queue:
        kept = {name: pin for name, pin in old.items() if resolver.answers(pin, each)}
        found = kept if run.is_cached(each, kept) else _fetch_direct(run, each, kept)
        for name, pin in found.items():
            if name in pins:
                cause = f"{each.where}: the collection {name} also comes from {pins[name].source}."
                raise BadInput(cause, "Take it from one source, at one version.")
            pins[name] = pin
            for source, version in _dependencies(run, name, pin).items():
                entry = {"name": source, "version": version}
                needed = requirements.collection(entry, f"{each.where}, through {name}", each.folder)
                if needed.origin != "galaxy" and not any(needed.source == other.source for other in queue):
                    queue.append(needed)
    return pins


def _fetch_direct(run: Resolver, wanted: Requirement, kept: Pinned) -> Pinned:
    exact = run.to_fetch(wanted, next(iter(kept.values()), None))
    with resolver.restoring(is_pinned=bool(kept)):
        folders = run.client.install_collections([exact])
    pins = {}
    for name, folder in folders.items():
        _simplify_manifest(folder)
        sha256 = run.store.add("collection", name, folder)
        pins[name] = resolver.pin_of(wanted, exact, installed_version(folder), sha256)
    run.require_same(wanted, kept, pins)
    return pins


def _simplify_manifest(folder: Path) -> None:
    """Drop what `ansible-galaxy` writes in the order of this machine's disk."""
    about = _about(folder)
    manifest = {"collection_info": {key: about.get(key) for key in _DESCRIBING}, "format": 1}
    files.write_atomic(folder / _MANIFEST, json.dumps(manifest, sort_keys=True))
    (folder / "FILES.json").unlink(missing_ok=True)


def installed_version(folder: Path) -> str:
    return str(_about(folder)["version"])


def _about(folder: Path) -> files.Json:
    about: files.Json = json.loads(files.read_bytes(folder / _MANIFEST))["collection_info"]
    return about


def _dependencies(run: Resolver, name: str, pin: GalaxyPin) -> dict[str, str]:
    """The version that a collection wants of each other, by that one's name or address."""
    return _about(run.store.folder(name, pin.sha256)).get("dependencies") or {}


def _dependencies_by_name(run: Resolver, name: str, pin: GalaxyPin) -> dict[str, str]:
    declared = _dependencies(run, name, pin)
    return {other: declared[other] for other in filter(requirements.COLLECTION_NAME.fullmatch, declared)}


def _reached(run: Resolver, names: Iterable[str], pins: Pinned) -> set[str]:
    """These names, and those of all that they depend on."""
    reached = list(names)
    for name in reached:
        if name in pins:
            reached += [each for each in _dependencies_by_name(run, name, pins[name]) if each not in reached]
    return set(reached)


def _asked_for(name: str, named: Mapping[str, Requirement]) -> Requirement:
    """The requirement of a collection from Galaxy. The file has none for a dependency."""
    return named.get(name) or Requirement("collection", "galaxy", name, "", "", "`galaxy`", Path.cwd())


def _restore(run: Resolver, pins: Pinned, named: Mapping[str, Requirement]) -> None:
    """Put pinned collections from Galaxy into the cache, if it lacks them."""
    wanted = [_asked_for(name, named) for name in pins]
    missing = [each for each in wanted if not run.is_cached(each, {each.name: pins[each.name]})]
    if not missing:
        return
    with resolver.restoring(is_pinned=True):
        folders = run.client.install_collections([run.to_fetch(each, pins[each.name]) for each in missing])
    for each in missing:
        found = _pin_from_galaxy(run, each, folders[each.name])
        run.require_same(each, {each.name: pins[each.name]}, {each.name: found})


def _solve(run: Resolver, named: Mapping[str, Requirement], direct: Pinned, kept: Pinned) -> Pinned:
    """The collections from Galaxy that go with the others. The solver prefers those that are installed: `kept`."""
    target = run.client.new_folder()
    for name, pin in kept.items():
        shutil.copytree(run.store.folder(name, pin.sha256), target.joinpath("ansible_collections", *name.split(".")))
    outlines = [_outline(run, name, pin) for name, pin in direct.items()]
    installed = run.client.install_collections([*outlines, *named.values()], dependencies=True, folder=target)
    return {
        name: _pin_from_galaxy(run, _asked_for(name, named), folder)
        for name, folder in installed.items()
        if name not in direct
    }


def _outline(run: Resolver, name: str, pin: GalaxyPin) -> Requirement:
    """An empty collection that tells the solver the version and the needs of one that is not to be fetched again."""
    namespace, short_name = name.split(".")
    about = {"namespace": namespace, "name": short_name, "version": pin.version, "readme": "README.md", "authors": []}
    folder = run.client.new_folder()
    (folder / "galaxy.yml").write_text(json.dumps(about | {"dependencies": _dependencies_by_name(run, name, pin)}))
    return Requirement("collection", "path", name, str(folder), "", "`galaxy`", folder)


def _pin_from_galaxy(run: Resolver, wanted: Requirement, folder: Path) -> GalaxyPin:
    sha256 = run.store.add("collection", wanted.name, folder)
    return resolver.pin_of(wanted, wanted, installed_version(folder), sha256)
