"""bakery.lock: pins by recipe, sorted so that a change is a small diff."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from bakery.catalog.formats import Sha256
from bakery.core import download, files
from bakery.core.errors import BadInput, BakeryError
from bakery.core.validation import KeyPath, matching, validate
from bakery.recipe.lock.packages import CondaPackage, local_pip_file, pip_name_and_version

FILE = Path("bakery.lock")
_LARGEST = 32 * files.MIB
# Some file systems keep times to two seconds, so an edit that soon after the last may leave the time as it was.
_COARSEST_CLOCK_SECONDS = 2


def _standard_conda_line(line: str) -> str:
    return str(CondaPackage.parse(line))


_CondaLine = Annotated[str, AfterValidator(_standard_conda_line)]
_PipLine = Annotated[str, matching(r"[\w.-]+(==| @ )\S+( --hash=sha256:\w+)*", "a pinned pip package")]


class _Entry(BaseModel):
    """A part of the lock. Other releases write to the same file, so a key that is not known here is kept."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True, defer_build=True)


class BasePin(_Entry):
    """The base image that answered `request`, by what names it in every region."""

    request: str
    owner: str
    name: str


class ArchivePin(_Entry):
    """A download's address without tokens, or a local file's name, and its checksum."""

    source: str
    sha256: Sha256
    # A short digest of the address's query, which may choose the file but may also hold a token.
    query: str = ""


class EnvironmentPin(_Entry):
    """The packages that the solvers chose for `request`."""

    request: str
    conda: tuple[_CondaLine, ...]
    pip: tuple[_PipLine, ...] = ()
    compiled: tuple[str, ...] = ()  # the pip packages for which the builder needs a compiler

    def versions(self) -> dict[str, str]:
        """Each package's version, by its name."""
        versions = {}
        for package in map(CondaPackage.parse, self.conda):
            versions[package.name] = f"{package.version} {package.build}"
        for name, version in map(pip_name_and_version, self.pip):
            versions[f"{name} (pip)"] = version
        return versions

    def local_files(self) -> dict[Path, str]:
        """The sha256 of each package that is a file of this machine."""
        found = dict(filter(None, map(local_pip_file, self.pip)))
        for package in map(CondaPackage.parse, self.conda):
            if path := download.local_path(package.path):
                found[path] = package.sha256
        return found


class GalaxyPin(_Entry):
    """An Ansible role or collection: what was asked for, what answered, and the digest of its files."""

    origin: str  # galaxy, git, url or path
    source: str = ""  # without secrets
    wanted: str = ""  # the version as it was written
    version: str = ""
    commit: Annotated[str, matching(r"[0-9a-f]*", "a git commit")] = ""
    sha256: Sha256

    def short_version(self) -> str:
        """Its version. One that is a commit is cut as commits are shown."""
        return self.commit[:12] if self.version.lower() == self.commit else self.version

    def revision(self) -> str:
        """Its version, with what tells two sets of files of one version apart."""
        version = self.short_version()
        commit = f"commit {self.commit[:12]}" if self.commit[:12] not in ("", version) else ""
        return " ".join(filter(None, [version, commit, f"sha256:{self.sha256[:12]}"]))


class GalaxyPins(_Entry):
    """All that a recipe's `galaxy` installs, dependencies included."""

    request: str
    roles: dict[str, GalaxyPin] = Field({})
    collections: dict[str, GalaxyPin] = Field({})

    def by_label(self) -> dict[str, GalaxyPin]:
        """Each pin under words such as `role geerlingguy.ntp`."""
        roles = {f"role {name}": pin for name, pin in self.roles.items()}
        return roles | {f"collection {name}": pin for name, pin in self.collections.items()}


class Pins(_Entry):
    """All pins of one recipe."""

    base: BasePin | None = None
    archives: dict[str, ArchivePin] = Field({})
    environments: dict[str, EnvironmentPin] = Field({})
    galaxy: GalaxyPins | None = None

    def plain(self) -> files.Json:
        """The pins as they are stored."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def moves_since(self, old: "Pins") -> Iterator[str]:
        """One line for each pin that changed. A whole new environment is one line too."""
        new_environments = self.environments.keys() - old.environments.keys()
        for name in sorted(new_environments):
            count = len(self.environments[name].versions())
            yield f"{name}: pinned {count} {'package' if count == 1 else 'packages'}"
        before = old._in_words()
        after = self._in_words()
        for key in sorted(before.keys() | after.keys()):
            if before.get(key) != after.get(key) and key.partition(": ")[0] not in new_environments:
                yield f"{key}: {before.get(key, 'none')} -> {after.get(key, 'none')}"

    def _in_words(self) -> dict[str, str]:
        words = {"base": self.base.name} if self.base else {}
        for name, archive in self.archives.items():
            words[f"archive {name}"] = f"{archive.source} {archive.sha256}"
        for name, environment in self.environments.items():
            for package, version in environment.versions().items():
                words[f"{name}: {package}"] = version
        if self.galaxy:
            words |= {label: pin.revision() for label, pin in self.galaxy.by_label().items()}
        return words


class _Lock(_Entry):
    recipes: dict[str, Pins]


@dataclass(frozen=True)
class _Reading:
    """What a file held when it was last read."""

    text: str
    lock: _Lock
    stamp: tuple[int, ...] | None  # by which the file is known to be the same; None if it was too new for that


# By path. Every recipe asks for its pins several times, and the file grows with the number of recipes.
_readings: dict[Path, _Reading] = {}


def read(path: Path) -> Mapping[str, Pins]:
    """The pins by recipe. There are none if the file is missing."""
    return _read_lock(path).recipes


def _read_lock(path: Path) -> _Lock:
    if not path.exists():
        return _Lock(recipes={})
    stamp = _stamp(path)
    last = _readings.get(path)
    if last and stamp and last.stamp == stamp:
        return last.lock
    text = files.read_text(path, _LARGEST)
    lock = last.lock if last and last.text == text else _parse(text, path)
    _readings[path] = _Reading(text, lock, stamp)
    return lock


def _stamp(path: Path) -> tuple[int, ...] | None:
    status = path.stat()
    if time.time() - status.st_ctime < _COARSEST_CLOCK_SECONDS:
        return None
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _parse(text: str, path: Path) -> _Lock:
    remedy = f"Restore {path} from version control, or delete it and run `bakery lock`."

    def place_of(offset: int) -> str:
        line = text.count("\n", 0, max(offset, 0)) + 1
        return f"{path}:{line}"

    def where(keys: KeyPath) -> str:
        offset = 0
        for key in keys:
            offset = max(offset, text.find(f'"{key}"', offset))
        return place_of(offset)

    def refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> files.Json:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                last = text.rfind(f'"{key}"')
                raise BadInput(f"{place_of(last)}: the key '{key}' stands twice.", remedy)
        return dict(pairs)

    try:
        json.loads(text, object_pairs_hook=refuse_repeated_keys)
        document = files.load_versioned(text, path)
    except json.JSONDecodeError as error:
        cause = "it has a merge conflict" if "\n<<<<<<<" in text else error.msg
        raise BadInput(f"{path}:{error.lineno}: {cause}.", remedy) from None
    except RecursionError:
        raise BadInput(f"{path}:1: nested too deeply.", remedy) from None
    except BakeryError as error:
        raise BadInput(error.message, error.remedy) from None
    return validate(_Lock, document, where, remedy)


def write(path: Path, by_recipe: Mapping[str, Pins]) -> None:
    """Set these recipes' pins. Two builds may do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        lock = _read_lock(path)
        changed = {}
        for name, pins in by_recipe.items():
            old = lock.recipes.get(name, Pins())
            entry = {**(old.model_extra or {}), **pins.plain()}
            if entry != old.plain():
                changed[name] = entry
        if not changed:
            return
        recipes = {recipe: stored.plain() for recipe, stored in lock.recipes.items()} | changed
        document = {**(lock.model_extra or {}), "recipes": {recipe: kept for recipe, kept in recipes.items() if kept}}
        in_key_order = json.loads(json.dumps(document, sort_keys=True))
        files.write_atomic(path, files.dump_versioned(in_key_order))
