"""Which files belong to a package of dpkg, rpm, conda or pip, and whether they are still as it left them."""

from __future__ import annotations

import base64
import csv
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from typing import Iterable, Iterator, NamedTuple

_ALGORITHM_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256", 96: "sha384", 128: "sha512"}
# A system in FIPS mode computes MD5 only with this flag, which Python 3.8 lacks.
_ALSO_IN_FIPS_MODE = {"usedforsecurity": False} if sys.version_info >= (3, 9) else {}
_RPM_FORMAT = r"[%{FILEMTIMES} %{FILESIZES} %{FILEFLAGS} %{FILEDIGESTS} %{FILENAMES}\n]"
_RPM_CONFIG_FLAG = 1
# The time of a configuration file, since an edit survives the upgrades that come after it.
_ALWAYS_SUSPECT = -1


class Claim(NamedTuple):
    """What a package says of one of its files."""

    path: str
    installed: float  # a file that is newer has been changed
    digest: str = ""
    size: int | None = None


class Owners:
    """The claims on each file."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._claims: dict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            folder, name = os.path.split(claim.path)
            self._claims[os.path.join(_real_folder(folder), name)].append(claim)

    def looks_untouched(self, path: str, status: os.stat_result) -> bool:
        """Judged by time and size, since reading every package's files from a cold EBS volume takes minutes."""
        claims = self._claims.get(path, [])
        return any(status.st_mtime <= claim.installed and claim.size in (None, status.st_size) for claim in claims)

    def shipped(self, path: str, content: bytes) -> bool:
        """Whether a package brought the file with exactly this content."""
        return any(_has_digest(content, claim.digest) for claim in self._claims.get(path, []))


@functools.lru_cache(maxsize=None)
def _real_folder(folder: str) -> str:
    """Packages name /lib and /bin, which are links into /usr."""
    return os.path.realpath(folder)


def _has_digest(content: bytes, digest: str) -> bool:
    algorithm = _ALGORITHM_BY_LENGTH.get(len(digest))
    return algorithm is not None and hashlib.new(algorithm, content, **_ALSO_IN_FIPS_MODE).hexdigest() == digest


def claims(root: str, paths: Iterable[str]) -> Iterator[Claim]:
    """The claims of rpm, and of each list among `paths`. So an env or a container's layer may lie anywhere."""
    yield from _of_rpm(root)
    for path in paths:
        try:
            yield from _listed_in(path)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error):
            continue  # a damaged list owns nothing more, so its files are read


def _listed_in(path: str) -> Iterable[Claim]:
    if path.endswith(".md5sums") and "/var/lib/dpkg/info/" in path:
        return _of_dpkg_package(path)
    if path.endswith("/var/lib/dpkg/status"):
        return _of_dpkg_configuration(path)
    if path.endswith(".json") and os.path.dirname(path).endswith("/conda-meta"):
        return _of_conda_package(path)
    if path.endswith("/info/paths.json"):
        return _of_cached_conda_package(path)
    if path.endswith(".dist-info/RECORD"):
        return _of_wheel(path)
    if path.endswith(".egg-info/installed-files.txt"):
        return _of_egg(path)
    return ()


def _text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def _of_rpm(root: str) -> Iterator[Claim]:
    if not shutil.which("rpm"):
        return
    listing = subprocess.run(["rpm", "--root", root, "-qa", "--qf", _RPM_FORMAT], capture_output=True, check=False)
    for time, size, flags, digest, name in re.findall(
        r"(?m)^(\d+) (\d+) (\d+) (\w*) /(.*)$", os.fsdecode(listing.stdout)
    ):
        installed = _ALWAYS_SUSPECT if int(flags) & _RPM_CONFIG_FLAG else int(time)
        yield Claim(os.path.join(root, name), installed, digest, int(size))


def _of_dpkg_package(md5sums: str) -> Iterator[Claim]:
    root = md5sums.rpartition("var/lib/dpkg/")[0]
    # The list is written at the installation, while md5sums keeps the time at which the package was built.
    installed = os.stat(os.path.splitext(md5sums)[0] + ".list").st_mtime
    for digest, name in re.findall(r"(?m)^(\w{32})  (.*)$", _text(md5sums)):
        yield Claim(root + name, installed, digest)


def _of_dpkg_configuration(status: str) -> Iterator[Claim]:
    root = status.rpartition("var/lib/dpkg/")[0]
    for name, digest in re.findall(r"(?m)^ /(.+) ([0-9a-f]{32})\b", _text(status)):
        yield Claim(root + name, _ALWAYS_SUSPECT, digest)


def _of_conda_package(path: str) -> Iterator[Claim]:
    prefix = os.path.dirname(os.path.dirname(path))
    installed = os.stat(path).st_mtime
    record = json.loads(_text(path))
    entries = record.get("paths_data", {}).get("paths", [])
    digests = {entry["_path"]: entry.get("sha256_in_prefix") or entry.get("sha256") for entry in entries}
    for name in record["files"]:
        yield Claim(os.path.join(prefix, name), installed, digests.get(name) or "")


def _of_cached_conda_package(path: str) -> Iterator[Claim]:
    info = os.path.dirname(path)
    installed = os.stat(info).st_mtime  # the files themselves keep the times of the archive
    for entry in json.loads(_text(path))["paths"]:
        yield Claim(os.path.join(os.path.dirname(info), entry["_path"]), installed, entry.get("sha256") or "")


def _of_wheel(record: str) -> Iterator[Claim]:
    site_packages = os.path.dirname(os.path.dirname(record))
    installed = os.stat(record).st_mtime
    for name, checksum, size in filter(None, csv.reader(_text(record).splitlines())):
        digest = base64.urlsafe_b64decode(checksum.partition("=")[2] + "==").hex()
        yield Claim(os.path.join(site_packages, name), installed, digest, int(size) if size else None)


def _of_egg(listing: str) -> Iterator[Claim]:
    installed = os.stat(listing).st_mtime
    for name in _text(listing).splitlines():
        yield Claim(os.path.join(os.path.dirname(listing), name), installed)
