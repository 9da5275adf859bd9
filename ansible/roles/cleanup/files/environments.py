"""Finds conda's and Python's packages anywhere on the disk: `environments.py INPUTS PACKAGER [ROOT]`.

It runs on the builder, and passes over the folders in INPUTS/left_out.json. It writes the keys `conda`, `pip`, `python`
and `unreadable` of the manifest's `packages` to INPUTS/environments.json. Packages are known by their metadata, so
nothing of the image is imported or run.
"""

from __future__ import annotations

import fnmatch
import glob
import json
import os
import re
import subprocess
import sys
import zipfile
from collections import defaultdict
from email.parser import HeaderParser
from pathlib import Path
from typing import Iterable, NamedTuple

# The envs that bakery makes. The key `pip` covers only these.
OWN_PREFIXES = ("/opt/conda", "/opt/conda/envs/*", "/opt/bakery/*")

# A folder or file with one of these endings stands for a package. The value is its metadata, if it is a folder.
METADATA = {".dist-info": "METADATA", ".egg-info": "PKG-INFO", ".egg": "EGG-INFO/PKG-INFO"}
ENDINGS = tuple(METADATA)
ENTRY_IN_PATH = re.compile(r".*\.(?:dist-info|egg-info|egg)(?=/|\Z)", re.DOTALL)
SITE_PACKAGES = re.compile(r"/lib(?:64)?/(?:python|pypy)[^/]*/site-packages(?=/|\Z)")
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,199}")
VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!~:-]{0,199}")
HEADER_BYTES = 64 << 10


class PythonPackage(NamedTuple):
    """As the manifest lists it. What does not apply is empty."""

    name: str
    version: str
    folder: str
    system_package: str
    conda_package: str


def with_real_folder(path: str) -> str:
    """A path as the walk meets it. Packages name /lib, which is a link into /usr."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


class Disk:
    """What a walk of the disk finds. It follows no link, so it meets each folder once."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.entries: list[str] = []  # with one of ENDINGS
        self.conda_prefixes: set[str] = set()
        self.venvs: set[str] = set()
        self.unreadable: dict[str, str] = {}

    def walk(self, left_out: list[str]) -> None:
        skipped = set(map(with_real_folder, left_out))
        waiting = [self.root or "/"]
        while waiting:
            folder = waiting.pop()
            if folder in skipped:
                continue
            try:
                waiting += self._visit(folder)
            except FileNotFoundError:
                continue  # a service has removed it since
            except OSError as error:
                self.note(folder, error)

    def _visit(self, folder: str) -> list[str]:
        """Note what is in a folder, and give the folders in it."""
        below = []
        for entry in list(os.scandir(folder)):
            if entry.name.endswith(ENDINGS):
                self.entries.append(entry.path)
            elif entry.name == "pyvenv.cfg":
                self.venvs.add(folder)
            elif entry.name == "conda-meta" and os.path.isdir(entry.path):
                self.conda_prefixes.add(folder)
            if entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
                below.append(entry.path)
        return below

    def note(self, path: str, error: Exception) -> None:
        """Keep what could not be read. The reason never quotes the file, which may hold anything."""
        if isinstance(error, Damaged):
            reason = str(error)
        elif isinstance(error, OSError) and error.strerror:
            reason = error.strerror
        else:
            reason = "It is damaged"
        self.unreadable[self.shown(path)] = reason

    def shown(self, path: str) -> str:
        """A path in the image, as the manifest has it."""
        return printable_path(path[len(self.root) :] or "/")

    def place_of(self, entry: str) -> tuple[str, str]:
        """A package's env, else its folder. For a copy inside another package, also its folder in site-packages."""
        folder = os.path.dirname(entry)
        for site in reversed(list(SITE_PACKAGES.finditer(folder))):
            prefix = folder[: site.start()] or "/"
            if prefix in self.venvs or prefix in self.conda_prefixes:
                return prefix, folder[site.end() + 1 :]
        return folder, ""


class Damaged(Exception):
    """Metadata that names no package."""


def content_of(path: str, most: int = -1) -> bytes:
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        raise Damaged("Its metadata is missing, or is no file")
    with open(path, "rb") as file:
        return file.read(most)


def checked(name: object, version: object) -> tuple[str, str]:
    if not isinstance(name, str) or not NAME.fullmatch(name.strip()):
        raise Damaged("Its metadata has no valid name")
    if not isinstance(version, str) or not VERSION.fullmatch(version.strip()):
        raise Damaged("Its metadata has no valid version")
    return name.strip(), version.strip()


def name_and_version(entry: str) -> tuple[str, str]:
    ending = "." + entry.rpartition(".")[2]
    if os.path.isdir(entry):
        content = content_of(f"{entry}/{METADATA[ending]}", HEADER_BYTES)
    elif ending == ".egg" and os.path.isfile(entry):
        with zipfile.ZipFile(entry) as archive, archive.open(METADATA[ending]) as file:
            content = file.read(HEADER_BYTES)
    else:
        content = content_of(entry, HEADER_BYTES)
    headers = HeaderParser().parsestr(content.decode("utf-8-sig", errors="replace"))
    return checked(headers["Name"], headers["Version"])


def is_from_pip(entry: str) -> bool:
    """Whether pip or uv installed it. conda's own packages have a .dist-info too."""
    try:
        return content_of(f"{entry}/INSTALLER", HEADER_BYTES).strip() in (b"pip", b"uv")
    except (Damaged, OSError):
        return False


def entries_among(paths: Iterable[str]) -> set[str]:
    """The Python packages that these files of a system or conda package belong to."""
    matches = [ENTRY_IN_PATH.match(path) for path in paths if "-info" in path or ".egg" in path]
    return set(map(with_real_folder, {match[0] for match in matches if match}))


def system_owners(root: str, packager: str) -> dict[str, str]:
    """The system package that brought each Python package."""
    if packager == "apt":
        argv = ["dpkg-query", "-W", "-f", r"${Package}\n${db-fsys:Files}\n"]
    else:
        argv = ["rpm", "-qa", "--qf", r"%{NAME}\n[ %{FILENAMES}\n]"]
    listing = os.fsdecode(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout)
    files = defaultdict(list)
    package = ""
    for line in listing.split("\n"):
        if line.startswith(" "):
            files[package].append(root + line[1:])
        else:
            package = line
    return {entry: package for package in sorted(files) for entry in entries_among(files[package])}


def channel_name(channel: str, subdir: str) -> str:
    """conda writes a channel's address, which may hold a password or a token, and micromamba its name."""
    address = re.sub(r"(?<=://).*@|/t/[^/]+|\?.*", "", channel).rstrip("/")
    if address.endswith(f"/{subdir}"):
        address = address.rpartition("/")[0]
    return address.rpartition("/")[2]


def read_conda_env(disk: Disk, prefix: str) -> tuple[list[dict[str, str]], dict[str, str]]:
    """An env's conda packages, and the one that brought each of its Python packages."""
    packages = []
    owners: dict[str, str] = {}
    for path in sorted(glob.glob(f"{glob.escape(prefix)}/conda-meta/*.json")):
        try:
            record = json.loads(content_of(path))
            name, version = checked(record.get("name"), record.get("version"))
            build, channel, subdir = (printable(record.get(key)) for key in ("build", "channel", "subdir"))
            entries = entries_among(f"{prefix}/{file}" for file in record.get("files") or [])
        except (Damaged, OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
            disk.note(path, error)
            continue
        channel = channel_name(channel, subdir)
        packages.append({"name": name, "version": version, "build": build, "channel": channel, "subdir": subdir})
        owners.update(dict.fromkeys(entries, name))
    return packages, owners


def printable(value: object) -> str:
    """Text with escapes for its control characters, which `jq -r` would pass on to a terminal."""
    if not isinstance(value, str):
        return ""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in value)


def printable_path(path: str) -> str:
    """As `printable`, with escapes for the bytes that are not UTF-8 too."""
    return printable(os.fsencode(path).decode(errors="backslashreplace"))


def own_prefixes(root: str) -> dict[str, str]:
    """bakery's envs by their real paths, which differ if /opt is a link. An alias is a link, and is left out."""
    paths = [path for pattern in OWN_PREFIXES for path in glob.glob(glob.escape(root) + pattern)]
    return {
        os.path.realpath(path): path
        for path in sorted(paths)
        if os.path.isdir(f"{path}/conda-meta") and not os.path.islink(path)
    }


def packages_on(disk: Disk, of_system: dict[str, str]) -> dict[str, object]:
    own = own_prefixes(disk.root)
    conda = {}
    of_conda = {}
    for prefix in sorted(disk.conda_prefixes):
        conda[disk.shown(own.get(prefix, prefix))], owners = read_conda_env(disk, prefix)
        of_conda.update(owners)

    python = defaultdict(set)
    pip: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in sorted(disk.entries):
        try:
            name, version = name_and_version(entry)
        except Exception as error:  # a damaged zip file alone raises half a dozen kinds
            if entry not in of_system:  # else its system package stands for it
                disk.note(entry, error)
            continue
        path, folder = disk.place_of(entry)
        place = disk.shown(own.get(path, path))
        folder = printable_path(folder)
        python[place].add(PythonPackage(name, version, folder, of_system.get(entry, ""), of_conda.get(entry, "")))
        if path in own and fnmatch.fnmatch(entry, "*/lib/python3*.dist-info") and not folder and is_from_pip(entry):
            pip[place][name] = version

    return {
        "conda": conda,
        "pip": {
            place: [{"name": name, "version": version} for name, version in sorted(versions.items())]
            for place, versions in sorted(pip.items())
        },
        "python": {
            place: [{key: value for key, value in package._asdict().items() if value} for package in sorted(found)]
            for place, found in sorted(python.items())
        },
        "unreadable": dict(sorted(disk.unreadable.items())),
    }


def main(inputs: str, packager: str, root: str = "/") -> None:
    disk = Disk(os.path.realpath(root).rstrip("/"))
    disk.walk(json.loads(Path(inputs, "left_out.json").read_text()))
    packages = packages_on(disk, system_owners(disk.root, packager))
    Path(inputs, "environments.json").write_text(json.dumps(packages))


if __name__ == "__main__":
    main(*sys.argv[1:])
