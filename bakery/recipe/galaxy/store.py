"""The cache of roles and collections. Each lies under the digest of its files, which is what the lock pins."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bakery.core import files, trees
from bakery.recipe.lock import lockfile

# These are part of every lock's digests, so they cannot change.
_LEFT_OUT = {
    "role": trees.Latitude(("meta/.galaxy_install_info",)),  # it holds the time of the install
    "collection": trees.Latitude(
        ("tests", "docs", "changelogs", ".github", ".azure-pipelines", ".venv", ".tox", ".ansible")
    ),
}


@dataclass(frozen=True)
class Store:
    """The folder `galaxy` of bakery's cache. Several builds may use it at once."""

    cache: Path

    @property
    def top(self) -> Path:
        return self.cache / "galaxy"

    def folder(self, name: str, sha256: str) -> Path:
        """Where a role or collection lies, if the cache has it."""
        return self.top / sha256 / name

    def has(self, name: str, sha256: str) -> bool:
        """Whether the cache has it, whole and unchanged."""
        folder = self.folder(name, sha256)
        return folder.is_dir() and trees.digest(folder, follow=False) == sha256

    def add(self, kind: str, name: str, installed: Path) -> str:
        """Copy a role or collection into the cache, and give its digest."""
        self.top.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.top, prefix=".new-") as scratch:
            draft = Path(scratch, name)
            _copy_plainly(installed, draft, _LEFT_OUT[kind])
            sha256 = trees.digest(draft)
            folder = self.folder(name, sha256)
            with files.locked(self.top):
                if not self.has(name, sha256):
                    folder.parent.mkdir(exist_ok=True)
                    if folder.exists():
                        folder.rename(Path(scratch, ".damaged"))
                    draft.rename(folder)
        return sha256

    def role_that_runs(self, full_name: str) -> Path:
        """A role with one dependency: this role of a collection.

        A bake runs a listed role by its path, and a collection's role finds its neighbours only if run by its name.
        """
        self.top.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.top, prefix=".new-") as scratch:
            files.write_atomic(Path(scratch, "meta/main.yml"), f"dependencies: [{full_name}]\n")
            return self.folder(full_name, self.add("role", full_name, Path(scratch)))


def _copy_plainly(source: Path, target: Path, left_out: trees.Latitude) -> None:
    """Copy without what differs between machines: links, empty folders, and modes but for the right to execute."""
    target.mkdir()
    for entry in trees.walk(source, follow=True, latitude=left_out):
        # A project may lie inside its own role or collection, and a lock cannot hold its own digest.
        if entry.path.is_file() and entry.path.name != lockfile.FILE.name:
            copy = target / entry.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(entry.path, copy)
            copy.chmod(0o755 if entry.mode & 0o100 else 0o644)
    for folder in target.glob("**/"):
        folder.chmod(0o755)
