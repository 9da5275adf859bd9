"""Pinned packages, each one reviewable line of the lock."""

import re
from dataclasses import dataclass

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class CondaPackage:
    """A conda package, whose line in the lock is `CHANNEL/SUBDIR/NAME-VERSION-BUILD.conda sha256:HASH`."""

    path: str
    sha256: str

    @classmethod
    def parse(cls, line: str) -> "CondaPackage":
        found = re.fullmatch(
            r"([\w-]+/[\w-]+/[\w.+!-]+-[\w.+!]+-[\w.+]+\.(?:conda|tar\.bz2)) sha256:([0-9a-f]{64})", line
        )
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
        """The package's address. It is never stored, since rattler knows where a channel is."""
        from rattler import Channel

        channel, _, rest = self.path.partition("/")
        return f"{Channel(channel).base_url}{rest}"


def pip_name_and_version(line: str) -> tuple[str, str]:
    """The two parts of a pin `NAME==VERSION --hash=...`, or of `NAME @ URL`."""
    name, version = re.split(r"==| @ ", line.partition(" --hash")[0], maxsplit=1)
    return name, version
