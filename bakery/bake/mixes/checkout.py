"""What this machine still has of that which a stored BuildSpec leaves out. It may have moved on, or have nothing."""

import hashlib
import os
import re
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from bakery.bake.freeze import freeze
from bakery.bake.spec import BuildSpec
from bakery.catalog.component import Archive
from bakery.core import assets, download, files, frozen, process
from bakery.core.errors import BakeryError
from bakery.core.frozen import FrozenFile, FrozenTree
from bakery.recipe.dependencies import collection
from bakery.recipe.galaxy import pinning as galaxy_pinning
from bakery.recipe.galaxy.store import Store
from bakery.recipe.load import load
from bakery.recipe.lock import lockfile, solve
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe

_NOT_SEARCHED = (".git", ".venv", "node_modules", "__pycache__")
_SIGNS_OF_A_PROJECT = (lockfile.FILE, Path("bakery.toml"), Path("recipes"))


@dataclass
class Checkout:
    """The working folder, its git history and the cache. None is read until something is looked for."""

    recipe_name: str
    cache: Path
    commits: Sequence[str]  # those that the images were baked from

    @cached_property
    def recipe(self) -> Recipe | None:
        """The recipe as it is today, if it still loads."""
        with suppress(BakeryError):
            return load(self.recipe_name)
        return None

    @cached_property
    def spec(self) -> BuildSpec | None:
        """Today's roles, files and variables, as a bake would freeze them."""
        if self.recipe is None:
            return None
        with suppress(BakeryError):
            recipe = self.recipe
            if recipe.galaxy.is_wanted:
                recipe = galaxy_pinning.from_the_cache(recipe, self.cache)
            return freeze(recipe, Pins(), "", None, frozen.Reader())
        return None

    def archives(self) -> list[Archive]:
        """What today's recipe downloads, with the credentials in its addresses."""
        return list(self.recipe.archives().values()) if self.recipe else []

    def pip_lines(self) -> list[str]:
        """The pip options and requirements of today's envs."""
        lines = []
        for wanted in self.recipe.environments().values() if self.recipe else ():
            with suppress(BakeryError):
                lines += solve.pip_lines(wanted)
        return lines

    def file(self, wanted: FrozenFile, paths: Sequence[Path]) -> FrozenFile:
        """The file with its content or source, if one with its digest is found. It was at a path such as `paths`."""
        if found := self._frozen.get(wanted.sha256):
            return replace(wanted, content=found.content, source=found.source)
        names = {path.name for path in paths}
        for path in [*paths, *(path for name in sorted(names) for path in self._paths_by_name.get(name, []))]:
            with suppress(OSError, BakeryError):
                if path.is_file() and download.file_sha256(path) == wanted.sha256:
                    return replace(wanted, content=None, source=path.absolute())
        for commit in self.commits:
            for content in _committed(commit, names):
                for form in (content, _as_a_script(content)):
                    if hashlib.sha256(form).hexdigest() == wanted.sha256:
                        return replace(wanted, content=form)
        return wanted

    def collection(self, name: str, digest: str | None) -> FrozenTree | None:
        """The files of the collection that has this digest."""
        for dependency in self.spec.dependencies if self.spec else ():
            if frozen.digest(dependency.files) == digest:
                return dependency.files
        for folder in Store(self.cache).top.glob(f"*/{name}"):
            with suppress(BakeryError):
                tree = frozen.Reader().tree(folder, latitude=collection.LATITUDE)
                if frozen.digest(tree) == digest:
                    return tree
        return None

    @cached_property
    def _frozen(self) -> dict[str | None, FrozenFile]:
        """Today's files by digest. A script or a role's file may be frozen in another form than it has on disk."""
        return {file.sha256: file for file in self.spec.files()} if self.spec else {}

    @cached_property
    def _paths_by_name(self) -> dict[str, list[Path]]:
        tops = [assets.ANSIBLE, Store(self.cache).top]
        if any(path.exists() for path in _SIGNS_OF_A_PROJECT):  # any other folder may be huge, as a home is
            tops.append(Path.cwd())
        found: dict[str, list[Path]] = {}
        for top in tops:
            for folder, subfolders, names in os.walk(top):
                subfolders[:] = [name for name in subfolders if name not in _NOT_SEARCHED]
                for name in names:
                    found.setdefault(name, []).append(Path(folder, name))
        return found


def _committed(commit: str, names: set[str]) -> Iterator[bytes]:
    """The content of each file of these names in a commit of the working folder's repository, if it has that commit."""
    if not re.fullmatch(r"[0-9a-f]{40,}", commit):
        return
    with suppress(BakeryError), tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        top = process.run(["git", "rev-parse", "--show-toplevel"]).stdout.removesuffix("\n")
        git = ["git", "-C", top, "--literal-pathspecs"]
        listed = process.run([*git, "ls-tree", "-r", "-z", "--name-only", commit]).stdout.split("\0")
        paths = [path for path in listed if path and PurePosixPath(path).name in names]
        if not paths:
            return
        bundle = Path(scratch, "files.tar")
        process.run([*git, "archive", "--output", bundle, commit, "--", *paths])
        with tarfile.open(bundle) as archive:
            for member in archive:
                if member.isfile() and (stream := archive.extractfile(member)):
                    yield stream.read()


def _as_a_script(content: bytes) -> bytes:
    """The text that a bake runs for a script's file."""
    try:
        text = files.decode_text(content, "a script")
    except BakeryError:
        return content
    return (text.removesuffix("\n") + "\n").encode()
