"""Reading the YAML files of a role folder, with the latitude that Ansible gives them."""

import re
from dataclasses import dataclass
from pathlib import Path

from bakery.core import files, yamlfile
from bakery.core.yamlfile import Document

_ANSIBLE_TAGS = re.compile(r"(?<=\s)!(unsafe|vault)(?=\s)")


@dataclass(frozen=True)
class RoleFile:
    """A file's text, and its name in messages."""

    origin: str
    text: str

    def parse(self) -> Document:
        """Its data, which is None for a file of comments alone."""
        document = yamlfile.parse(_ANSIBLE_TAGS.sub("", self.text), self.origin)
        document.places[()] = f"{self.origin}:1"
        return document


def find(role: Path, stem: str) -> Path | None:
    """The file such as `meta/component`, with either ending."""
    for suffix in (".yml", ".yaml"):
        path = role / f"{stem}{suffix}"
        if path.is_file():
            return path
    return None


def read(role: Path, stem: str) -> RoleFile:
    """A file that the role lacks reads as an empty one."""
    path = find(role, stem)
    if path is None:
        return RoleFile(shown(role / f"{stem}.yml"), "")
    return RoleFile(shown(path), files.read_text(path))


def shown(path: Path) -> str:
    """A path as short as the user's working folder allows."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
