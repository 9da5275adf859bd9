"""Reading the YAML files of a role folder, with the latitude that Ansible gives them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakery.core import assets, files, yamlfile
from bakery.core.printable import short_path
from bakery.core.yamlfile import YamlDocument

_ANSIBLE_TAGS = re.compile(r"(?<=[\s\[,])!(unsafe|vault)(?=\s)")


@dataclass(frozen=True)
class RoleFile:
    """A file's text, and its name in messages."""

    origin: str
    text: str
    shipped: bool

    def parse(self) -> YamlDocument:
        """Its data, which is None for a file of comments alone."""
        if self.shipped:
            # A recipe reads some thirty of these, and libyaml is twenty times as quick as the reader that knows lines.
            import yaml

            return YamlDocument(yaml.load(self.text, yaml.CSafeLoader), {(): self.origin})
        document = yamlfile.parse(_ANSIBLE_TAGS.sub("", self.text), self.origin)
        document.places[()] = f"{self.origin}:1"
        return document


def without_blanks(data: Any) -> Any:
    """A file's data, in which an empty file is an empty map, and a key with no value counts as absent."""
    if data is None:
        return {}
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if value is not None}


def find(role: Path, stem: str) -> Path | None:
    """The file such as `meta/component`, with either ending."""
    for suffix in (".yml", ".yaml"):
        path = role / f"{stem}{suffix}"
        if path.is_file():
            return path
    return None


def read(role: Path, stem: str) -> RoleFile:
    """The file such as `meta/component`. One that the role lacks reads as an empty one."""
    shipped = role.parent == assets.ROLES
    path = find(role, stem)
    if path is None:
        return RoleFile(shown(role / f"{stem}.yml"), "", shipped)
    return RoleFile(shown(path), files.read_text(path), shipped)


def shown(path: Path) -> str:
    """A path as short as the user's working folder allows."""
    return str(short_path(path))
