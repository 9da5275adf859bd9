"""From a role's name or path, as another role writes it, to the role."""

import fnmatch
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bakery.catalog import role_files
from bakery.core import trees
from bakery.core.frozen import Reader
from bakery.recipe.dependencies import collection, contents, plugins, search
from bakery.recipe.dependencies.contents import Contents
from bakery.recipe.dependencies.guess import PLAYBOOK_DIR
from bakery.recipe.dependencies.model import Dependency, Problem, Scan, ScannedRole, Spot
from bakery.recipe.dependencies.plugins import Plugins
from bakery.recipe.dependencies.search import Search

# Where the bake's Ansible looks for a name: `roles` beside the playbook, and then ansible.cfg's `roles_path`.
_IN_THE_BAKE = ("roles", "own", "components", ".")
_PARTS_OF_A_ROLE = ("tasks", "handlers", "defaults", "vars", "meta", "files", "templates", "library", "checks")
# `ansible-galaxy` writes the time of the install there, so every fresh machine would bake again.
_LATITUDE = trees.Latitude(("meta/.galaxy_install_info",))


@dataclass(frozen=True)
class Target:
    """Where the bake has a role."""

    place: str
    role: ScannedRole | None  # None for a shipped role, which needs no scan
    is_found_as_written: bool


@dataclass
class RoleFinder:
    """Adds to a scan the roles that it asks for."""

    scan: Scan
    search: Search
    plugins: Plugins
    reader: Reader | None
    _listed: dict[str, Path] = field(default_factory=dict)

    def add_listed(self, name: str, place: str, folder: Path) -> ScannedRole:
        """Add a role that the recipe names."""
        self._listed[place] = folder
        role = ScannedRole(name, place, contents.of(folder, None, self.reader))
        self.scan.roles.append(role)
        return role

    def find(self, name: str, user: ScannedRole, collections: Sequence[str], spot: Spot) -> Target | None:
        """The role that `user` means by a name or path, in Ansible's order of search."""
        if target := self._in_a_collection(name, collections):
            return target
        if f"roles/{name}" in self.scan.folders:
            return Target(f"roles/{name}", None, True)
        found = [folder.resolve() for folder in self._candidates(name, user) if _is_a_role(folder)]
        if not found:
            return None
        if "/" not in name:
            self._note_shadowed(name, found, user, spot)
        place = self._place_of(found[0]) or self._take(found[0], name)
        return Target(place, self._role_at(place), self._found_by_the_bake(name) == place)

    def installed(self, pattern: str, user: ScannedRole) -> list[str]:
        """The names of the roles that match a pattern, among all that `user` could name without a path."""
        folders = [folder for folder in (*self.search.roles, *self._beside(user)) if os.path.isdir(folder)]
        names = {path.name for folder in folders for path in folder.iterdir() if os.path.isdir(path / "tasks")}
        names |= {folder.name for folder in self._listed.values()}
        names |= self.search.galaxy.roles.keys()
        return sorted(fnmatch.filter(names, pattern))

    def is_in_a_collection(self, name: str) -> bool:
        """Whether a text is the full name of a role in an installed collection."""
        full = collection.split(name)
        folder = self.search.collection(full[0]) if full else None
        return bool(full and folder and os.path.isdir(folder / "roles" / full[1]))

    def _in_a_collection(self, name: str, collections: Sequence[str]) -> Target | None:
        full = collection.split(name)
        for owner, inside in [full] if full else [(owner, name) for owner in collections]:
            found = self.plugins.collection(owner)
            path = f"roles/{inside.replace('.', '/')}"
            if found and any(file.startswith(f"{path}/") for file in found.contents.files):
                place = f"collections/ansible_collections/{owner.replace('.', '/')}/{path}"
                return Target(place, self._role_at(place, f"{owner}.{inside}", owner), True)
        return None

    def _candidates(self, name: str, user: ScannedRole) -> list[Path]:
        own_path = f"{PLAYBOOK_DIR}/{user.place}/"
        if name.startswith(PLAYBOOK_DIR):
            in_the_bake = self._sources([name.removeprefix(f"{PLAYBOOK_DIR}/")])
            if name.startswith(own_path):
                return [*in_the_bake, user.contents.folder / name.removeprefix(own_path)]
            return in_the_bake
        path = search.expanded(name)
        # A role that the recipe lists lies beside its others in the bake, wherever it is on this machine.
        places = [posixpath.join(start, path) for start in (posixpath.dirname(user.place), "own", "components", ".")]
        listed = [self._listed[place] for place in map(posixpath.normpath, places) if place in self._listed]
        pinned = [self.search.galaxy.roles[name]] if name in self.search.galaxy.roles else []
        candidates = [*pinned, *(folder / path for folder in self.search.roles), *listed]
        candidates += [folder / path for folder in self._beside(user)]
        if "/" in path:
            candidates += [*self._sources(places), Path.cwd() / path]
        return candidates

    def _beside(self, user: ScannedRole) -> list[Path]:
        folder = user.contents.folder
        return [folder.resolve().parent, folder.parent, Path.cwd() / "roles"]

    def _sources(self, places: Sequence[str]) -> list[Path]:
        return [source for source in map(self.scan.source_of, places) if source]

    def _note_shadowed(self, name: str, found: Sequence[Path], user: ScannedRole, spot: Spot) -> None:
        """Ansible prefers an installed role to the project's, and then no edit of the project's has any effect."""
        nearby = {(folder / name).resolve() for folder in self._beside(user)}
        nearby |= {folder.resolve() for folder in self._listed.values()}
        hidden = [folder for folder in found if folder in nearby]
        is_pinned = name in self.search.galaxy.roles
        is_the_projects = found[0] in nearby or found[0].is_relative_to(Path.cwd())
        if self.search.galaxy.is_wanted and not (is_pinned or is_the_projects):
            self.scan.problems.append(plugins.not_pinned(f"the role {name}", found[0], spot))
        if hidden and found[0] not in nearby:
            source = "the recipe's `galaxy`" if is_pinned else found[0]
            cause = f"the role {name} is taken from {source}, and not from {role_files.shown(hidden[0])}."
            self.scan.problems.append(Problem(spot, cause, "Remove or rename the one that you do not mean."))

    def _place_of(self, folder: Path) -> str | None:
        """Where the bake has a folder already, as a copy of its own or inside another."""
        tops = {place: top.resolve() for place, top in self.scan.folders.items()}
        around = [place for place, top in tops.items() if folder.is_relative_to(top)]
        if not around:
            return None
        nearest = max(around, key=lambda place: len(tops[place].parts))
        return posixpath.normpath(posixpath.join(nearest, folder.relative_to(tops[nearest])))

    def _take(self, folder: Path, written: str) -> str:
        """Give the bake a copy beside the recipe's own roles, under a name that no other role of the bake has."""
        wanted = folder.name if "/" in written else written
        name, number = wanted, 1
        while self._found_by_the_bake(name):
            number += 1
            name = f"{wanted}-{number}"
        self.scan.add(Dependency("role", name, f"own/{name}", folder, _LATITUDE))
        return f"own/{name}"

    def _role_at(self, place: str, name: str | None = None, owner: str | None = None) -> ScannedRole | None:
        if place.startswith("roles/"):
            return None
        for role in self.scan.roles:
            if role.place == place:
                return role
        role = ScannedRole(name or posixpath.basename(place), place, self._contents_at(place), owner)
        self.scan.roles.append(role)
        return role

    def _contents_at(self, place: str) -> Contents:
        """The contents of a place, from the same reading as the copy that it is in."""
        top = next(top for top in self.scan.folders if f"{place}/".startswith(f"{top}/"))
        latitude = next((each.latitude for each in self.scan.dependencies if each.place == top), None)
        whole = contents.of(self.scan.folders[top], latitude, self.reader)
        inside = f"{place}/".removeprefix(f"{top}/")
        files = {name.removeprefix(inside): read for name, read in whole.files.items() if name.startswith(inside)}
        return Contents(whole.folder / inside, files)

    def _found_by_the_bake(self, name: str) -> str | None:
        """The place at which the bake's Ansible would find a name that is left as it is."""
        if name.startswith(PLAYBOOK_DIR):
            return posixpath.normpath(name.removeprefix(f"{PLAYBOOK_DIR}/"))
        places = (posixpath.normpath(posixpath.join(start, name)) for start in _IN_THE_BAKE)
        return next((place for place in places if place in self.scan.folders), None)


def _is_a_role(folder: Path) -> bool:
    """Ansible takes any folder for a role. But a wrong guess at a variable must not have a whole disk copied."""
    if not os.path.isdir(folder):
        return False
    inside = [name for name in os.listdir(folder) if os.path.isdir(folder / name) and not name.startswith(".")]
    return not inside or any(name in _PARTS_OF_A_ROLE or name.endswith("_plugins") for name in inside)
