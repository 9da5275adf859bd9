"""Fails if the disk holds one of the given secrets. It names files, never contents.

Standard input is a JSON list of secrets, each with a `name`, a `pattern`, and `hints` of which every match holds one.
"""

from __future__ import annotations

import json
import os
import re
import stat
import sys
from typing import Iterator, NamedTuple

BLOCK = 1 << 22
# A match may lie across two blocks. No spelling makes a secret as long as this.
OVERLAP = 1 << 17
MOST_SHOWN = 10


class Secret(NamedTuple):
    name: str
    hints: list[bytes]
    pattern: re.Pattern[bytes]

    def is_in(self, content: bytes) -> bool:
        return any(hint in content for hint in self.hints) and self.pattern.search(content) is not None


def paths(top: str) -> Iterator[str]:
    """Everything on the image's own disk: not /proc, a network's file system, or the files of the running checks."""
    disks = {os.stat(folder).st_dev for folder in (top, os.path.join(top, "boot")) if os.path.exists(folder)}
    for folder, folders, names in os.walk(top):
        yield from (os.path.join(folder, name) for name in folders + names)
        folders[:] = [name for name in folders if is_of_image(os.path.join(folder, name), disks)]


def is_of_image(folder: str, disks: set[int]) -> bool:
    try:
        return os.lstat(folder).st_dev in disks and not folder.startswith("/var/tmp/bakery-checks.")
    except FileNotFoundError:
        return False


def contents(path: str) -> Iterator[bytes]:
    """A file's name, and then its content in blocks or the target of its link."""
    yield os.fsencode(os.path.basename(path))
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            yield os.fsencode(os.readlink(path))
        elif stat.S_ISREG(status.st_mode) and path != "/var/log/lastlog":  # a sparse file of up to terabytes
            with open(path, "rb") as file:
                end_of_last = b""
                while block := file.read(BLOCK):
                    yield end_of_last + block
                    end_of_last = block[-OVERLAP:]
    except FileNotFoundError:  # of a check that runs beside this one
        return


def main(top: str = "/") -> None:
    secrets = [
        Secret(given["name"], [as_bytes(hint) for hint in given["hints"]], re.compile(as_bytes(given["pattern"])))
        for given in json.load(sys.stdin)
    ]
    found = []
    for path in paths(top):
        names = {secret.name for content in contents(path) for secret in secrets if secret.is_in(content)}
        found += [f"{path} holds {name}" for name in sorted(names)]
    if len(found) > MOST_SHOWN:
        found[MOST_SHOWN:] = [f"and {len(found) - MOST_SHOWN} more"]
    if found:
        sys.exit("\n".join(found))


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


if __name__ == "__main__":
    main(*sys.argv[1:])
