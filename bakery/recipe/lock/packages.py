"""Pinned packages, each one reviewable line of the lock."""

import re
from dataclasses import dataclass
from pathlib import Path

from bakery.core import download

CHANNEL = "conda-forge"
SUBDIR = {"x86_64": "linux-64", "arm64": "linux-aarch64"}
# A name such as nvidia/label/cuda-12.1.0, an address, or a folder.
_ANY_CHANNEL = r"[\w-][\w.-]*(?:/[\w-][\w.-]*)*|https?://\S+|file:.+"


def channel_url(channel: str) -> str:
    """A channel's address. That of a named one is never stored, since rattler knows where it is."""
    from rattler import Channel

    if folder := download.local_path(channel):
        return folder.absolute().as_uri()
    return str(Channel(channel).base_url).removesuffix("/")


def channel_name(address: str) -> str:
    """A channel's name, if the address is a named one's. Any other stays as it is."""
    from rattler import Channel

    home_of_named = str(Channel(CHANNEL).base_url).removesuffix(f"{CHANNEL}/")
    return address.removeprefix(home_of_named).removesuffix("/")


@dataclass(frozen=True)
class CondaPackage:
    """A conda package, whose line in the lock is `CHANNEL/SUBDIR/NAME-VERSION-BUILD.conda sha256:HASH`."""

    path: str
    sha256: str

    @classmethod
    def parse(cls, line: str) -> "CondaPackage":
        file_name = r"[\w.+!-]+-[\w.+!]+-[\w.+]+\.(?:conda|tar\.bz2)"
        found = re.fullmatch(rf"((?:{_ANY_CHANNEL})/[\w-]+/{file_name}) sha256:([0-9a-f]{{64}})", line)
        if not found:
            raise ValueError(f"'{line}' is not CHANNEL/SUBDIR/FILE sha256:HASH.")
        return cls(*found.groups())

    def __str__(self) -> str:
        return f"{self.path} sha256:{self.sha256}"

    @property
    def _parts(self) -> list[str]:
        file_name = self.path.rpartition("/")[2]
        return file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)

    @property
    def name(self) -> str:
        return self._parts[0]

    @property
    def version(self) -> str:
        return self._parts[1]

    @property
    def build(self) -> str:
        return self._parts[2]

    @property
    def url(self) -> str:
        channel, subdir, file_name = self.path.rsplit("/", 2)
        return f"{channel_url(channel)}/{subdir}/{file_name}"


def pip_name_and_version(line: str) -> tuple[str, str]:
    """The two parts of a pin `NAME==VERSION --hash=...`, or of `NAME @ URL`."""
    name, version = re.split(r"==| @ ", line.partition(" --hash")[0], maxsplit=1)
    return name, version


def local_pip_file(line: str) -> tuple[Path, str] | None:
    """The path and the sha256 of a pin that is a file of this machine."""
    path = download.local_path(pip_name_and_version(line)[1])
    return (path, line.rpartition(":")[2]) if path else None
