"""A pip package as the solver chose it, and its line in the lock."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from packaging.version import Version

from bakery.core import download, files
from bakery.core.errors import BadInput
from bakery.recipe.lock import requirements

# The local version that marks a placeholder for one of conda's packages.
CONDA = "conda"


@dataclass(frozen=True)
class Package:
    """One package of a solution, as a pylock.toml has it."""

    entry: files.Json

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def version(self) -> Version | None:
        """A checkout may have none."""
        return Version(self.entry["version"]) if "version" in self.entry else None

    @property
    def release(self) -> Version:
        """The version by which two answers are compared, without a local part such as +cu126."""
        return Version(self.version.public if self.version else "0")

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def is_placeholder(self) -> bool:
        return self.version is not None and self.version.local == CONDA

    @property
    def is_a_checkout(self) -> bool:
        return "vcs" in self.entry

    @property
    def is_from_an_index(self) -> bool:
        return not (self.is_a_checkout or "archive" in self.entry)

    @property
    def downloads(self) -> list[files.Json]:
        """The files that the builder may take. Where some are on this machine, it gets one of those."""
        if self.is_a_checkout:
            return []
        listed = self.entry.get("wheels") or [self.entry.get("archive") or self.entry.get("sdist", {})]
        return [file for file in listed if local_file(file)][:1] or listed

    @property
    def has_wheel(self) -> bool:
        return any(urlsplit(_address(file)).path.endswith(".whl") for file in self.downloads)

    @property
    def requirement(self) -> str:
        """What asks for just this package."""
        if vcs := self.entry.get("vcs"):
            inside = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
            address = vcs.get("url") or Path(vcs["path"]).as_uri()
            return f"{self.name} @ {vcs['type']}+{address}@{vcs['commit-id']}{inside}"
        if archive := self.entry.get("archive"):
            inside = f"#subdirectory={archive['subdirectory']}" if "subdirectory" in archive else ""
            return f"{self.name} @ {_address(archive)}{inside}"
        return f"{self.name}=={self.entry['version']}"

    def pin(self, allowed_hashes: Collection[str]) -> str:
        """Its line in the lock. `allowed_hashes` are those that the requirements give it, if any."""
        if self.is_a_checkout:
            return self.requirement
        hashes = sorted(f"sha256:{_sha256(file)}" for file in self.downloads)
        if allowed_hashes:
            hashes = [digest for digest in hashes if digest in allowed_hashes]
        if not hashes:
            cause = f"No file of {self} that suits the image has a --hash that the requirements give."
            raise BadInput(cause, "Write the hashes anew, for Linux and the env's Python.")
        requirement = self.requirement
        if path := local_file(self.downloads[0]):
            requirement = f"{self.name} @ file:{quote(str(requirements.shown(path)), safe='/+')}"
        return " ".join([requirement, *(f"--hash={digest}" for digest in hashes)])


Answer = dict[str, Package]


def older_in(before: Answer, after: Answer) -> list[str]:
    """The packages that have an older release in the second answer."""
    return [name for name in before if name in after and after[name].release < before[name].release]


def _address(file: files.Json) -> str:
    return str(file["url"]) if "url" in file else Path(file["path"]).as_uri()


def local_file(file: files.Json) -> Path | None:
    return download.local_path(_address(file))


def _sha256(file: files.Json) -> str:
    """Some indexes list no checksum, so the file is downloaded."""
    return str(file.get("hashes", {}).get("sha256") or download.fetch(_address(file)))
