"""Which collections, and which of the user's own plugin folders, a bake's roles need."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from bakery.core import trees
from bakery.core.ansible_yaml import Placed
from bakery.core.frozen import Reader
from bakery.recipe.dependencies import builtin, collection, contents, search, tasks
from bakery.recipe.dependencies.collection import Collection
from bakery.recipe.dependencies.contents import Contents
from bakery.recipe.dependencies.model import Dependency, Problem, Reach, Renaming, Scan, ScannedRole, Spot
from bakery.recipe.dependencies.search import Search

_COLLECTION_NAME = re.compile(r"\w+\.\w+", re.ASCII)
# Where a role keeps its own plugins of each kind.
_IN_A_ROLE = {
    "modules": ("library/", "action_plugins/"),
    "lookup": ("lookup_plugins/",),
    "filter": ("filter_plugins/",),
    "test": ("test_plugins/",),
    "become": ("become_plugins/",),
}


@dataclass
class Plugins:
    """Adds to a scan the collections and plugin folders that it asks for."""

    scan: Scan
    search: Search
    reader: Reader | None
    _collections: dict[str, Collection | None] = field(default_factory=dict)
    _mentioned: set[tuple[str, str]] = field(default_factory=set)

    def collection(self, name: str) -> Collection | None:
        """An installed collection, which the bake then gets with all that it needs."""
        if name in self._collections:
            return self._collections[name]
        self._collections[name] = None
        is_a_name = _COLLECTION_NAME.fullmatch(name) and name not in collection.BUILT_IN
        folder = self.search.collection(name) if is_a_name else None
        if folder is None:
            return None
        found = Collection(name, contents.of(folder, collection.LATITUDE, self.reader))
        self._collections[name] = found
        place = f"collections/ansible_collections/{name.replace('.', '/')}"
        self.scan.add(Dependency("collection", name, place, folder, collection.LATITUDE, found.version))
        self._take_imports(found.contents)
        about = Spot(folder / ("MANIFEST.json" if "MANIFEST.json" in found.contents.files else "galaxy.yml"), 1)
        galaxy = self.search.galaxy
        if galaxy.is_wanted and name not in galaxy.collections and not folder.is_relative_to(Path.cwd()):
            self.scan.problems.append(not_pinned(f"the collection {name}", folder, about))
        for needed in found.declared():
            if needed not in collection.BUILT_IN and not self.collection(needed):
                self.scan.problems.append(missing_collection(needed, f"a part of {name}", about, False))
        return found

    def _take(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            self.collection(name)

    def _take_imports(self, importer: Contents) -> None:
        for name, utility in sorted(collection.imported_by(importer)):
            found = self.collection(name)
            if found and (moved := found.redirect("module_utils", utility)):
                self.take_mentioned([moved.removeprefix("ansible_collections.")])

    def take_mentioned(self, texts: Iterable[str]) -> None:
        """Take every installed collection whose plugins these texts name, since a variable may hold such a name."""
        for text in texts:
            for name, plugin in collection.full_names_in(text):
                if (name, plugin) in self._mentioned:
                    continue
                self._mentioned.add((name, plugin))
                if found := self.collection(name):
                    self._take(found.called_by(plugin))
                    self.take_mentioned(found.redirects(plugin))

    def take_for(self, role: ScannedRole) -> None:
        """Take all that a role uses, and note what is missing."""
        self._take(role.collections)
        self._take_imports(role.contents)
        for file, task, reach in role.tasks():
            self._take(task.collections)
            spot = role.spot(file, task.line)
            # Ansible looks a module up as it parses the task, unless it stands under `action`.
            is_needed = reach >= (Reach.LOADED if task.module in task.written else Reach.RUNS)
            self._use("modules", task.module, spot, is_needed, task.collections or role.collections)
            self._spell_out(task.module, spot, task.collections or role.collections)
            if isinstance(method := task.written.get("become_method"), str):
                self._use("become", method, spot, False)
            self.take_mentioned(_without_titles(task))
        for usage in role.usages():
            if usage.use.kind in ("lookup", "filter", "test"):
                spot = role.spot(usage.file, usage.use.line)
                self._use(usage.use.kind, usage.use.name, spot, usage.reach is Reach.RUNS)
        self.take_mentioned(tasks.texts_in(role.variable_files))
        self.take_mentioned(role.contents.text(file) for file in role.templates)

    def _use(self, kind: str, written: str, spot: Spot, is_needed: bool, searched: Sequence[str] = ()) -> None:
        name = tasks.short_name(written)
        if not re.fullmatch(r"[\w.]+", name):
            return
        full_name = name if "." in name else self._full_name(name, searched)
        if full_name:
            missing = self._missing_for(kind, full_name)
        elif name in builtin.names(kind) or self._is_users_own(kind, name):
            missing = []
        elif moved := builtin.redirect(kind, name):
            missing = self._missing_for(kind, moved)
        else:  # Ansible itself names a misspelt module
            missing = [name for name in searched if name not in collection.BUILT_IN and not self.collection(name)]
        for name in missing:
            self.scan.problems.append(missing_collection(name, written, spot, is_needed))

    def _spell_out(self, module: str, spot: Spot, searched: Sequence[str]) -> None:
        """Have the bake's copy name a collection's module in full, since Mitogen finds none by its short name."""
        if not isinstance(module, Placed) or "." in module:
            return
        if module in builtin.names("modules"):
            searched = list(takewhile(lambda name: name not in collection.BUILT_IN, searched))
        if full_name := self._full_name(module, searched):
            renaming = Renaming(module.line, module.column, str(module), full_name)
            self.scan.renamings.setdefault(spot.path, set()).add(renaming)

    def _full_name(self, name: str, searched: Sequence[str]) -> str | None:
        """What a short name stands for under the keyword `collections`, which holds for modules alone."""
        for candidate in searched:
            found = self.collection(candidate)
            if found and found.has_module(name):
                return f"{candidate}.{name}"
        return None

    def _missing_for(self, kind: str, full_name: str) -> list[str]:
        """The collections that a plugin needs and that are not installed, following it wherever it has moved."""
        self.take_mentioned([full_name])
        followed = set()
        while (parts := collection.split(full_name)) and parts not in followed:
            followed.add(parts)
            name, plugin = parts
            if name in collection.BUILT_IN:
                break
            found = self.collection(name)
            if found is None:
                return [name]
            moved = found.redirect(kind, plugin)
            if moved is None:
                required = set(found.required_by(kind, plugin)) - set(collection.BUILT_IN)
                return sorted(name for name in required if not self.collection(name))
            full_name = moved
        return []

    def _is_users_own(self, kind: str, name: str) -> bool:
        """Whether a role brings the plugin, or a folder such as ~/.ansible/plugins/filter, which is then taken."""
        if any(_holds(role.contents, _IN_A_ROLE[kind], kind, name) for role in self.scan.roles):
            return True
        kinds = ("modules", "action") if kind == "modules" else (kind,)
        for home in self.search.plugins:
            present = (home / each for each in kinds if (home / each).is_dir())
            if any(_holds(contents.of(folder, trees.Latitude(), None), ("",), kind, name) for folder in present):
                for each in (*kinds, "module_utils"):
                    self._take_plugins(each, search.first_folder([home / each]))
                return True
        return False

    def _take_plugins(self, kind: str, folder: Path | None) -> None:
        place = f"plugins/{kind}"
        if folder and place not in self.scan.folders:
            self.scan.add(Dependency("plugins", kind, place, folder, trees.Latitude()))
            self._take_imports(contents.of(folder, trees.Latitude(), self.reader))


def missing_collection(name: str, written: str, spot: Spot, is_fatal: bool) -> Problem:
    """The problem of a plugin or role whose collection is not installed."""
    remedy = (
        f"List {name} under `collections` in a requirements.yml, and give the recipe `galaxy: ./requirements.yml`. "
        f"For this machine alone, `ansible-galaxy collection install {name}` or ANSIBLE_COLLECTIONS_PATH will do."
    )
    return Problem(spot, f"{written} needs the collection {name}, which is not installed.", remedy, is_fatal)


def not_pinned(what: str, folder: Path, spot: Spot) -> Problem:
    """The problem of something that a recipe with `galaxy` gets only because this machine happens to have it."""
    cause = f"{what} is taken from {folder}, which another machine may lack."
    return Problem(spot, cause, "Add it to the requirements file that the recipe's `galaxy` names.")


def _without_titles(task: tasks.Task) -> Iterable[str]:
    return tasks.texts_in([value for key, value in task.written.items() if key not in ("name", *tasks.SECTIONS)])


def _holds(found: Contents, folders: tuple[str, ...], kind: str, name: str) -> bool:
    """Whether a plugin is in these folders. A file of filters or tests holds several, and lists their names."""
    files = [file for file in found.files if file.startswith(folders)]
    if kind in ("filter", "test"):
        return any(re.search(rf"\b{name}\b", found.text(file)) for file in files if file.endswith(".py"))
    return any(file.rpartition("/")[2].partition(".")[0] == name for file in files)
