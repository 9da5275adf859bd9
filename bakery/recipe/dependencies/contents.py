"""The files of a role or a collection, from a frozen copy or from the disk."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bakery.core import trees
from bakery.core.errors import BadInput
from bakery.core.frozen import Reader


@dataclass(frozen=True)
class Contents:
    """The files below a folder, each of which is read only if it is asked for."""

    folder: Path
    files: Mapping[str, Callable[[], bytes]]

    def read(self, name: str) -> bytes:
        """A file's bytes."""
        try:
            return self.files[name]()
        except OSError as error:
            raise BadInput(f"Cannot read {self.folder / name}: {error.strerror}.", "Repair or remove it.") from error

    def text(self, name: str) -> str:
        """A file as text, whatever its encoding."""
        return self.read(name).decode(errors="replace")

    def matching(self, pattern: str, wildcard: str) -> list[str]:
        """The files with this name, in which `wildcard` stands for any text without a slash."""
        if wildcard not in pattern:
            return [pattern] if pattern in self.files else []
        expression = "[^/]*".join(map(re.escape, pattern.split(wildcard)))
        return [name for name in self.files if re.fullmatch(expression, name)]

    def first(self, stem: str) -> str | None:
        """The name of a file such as `tasks/main`, with the endings that Ansible tries."""
        names = (stem + ending for ending in (".yml", ".yaml", ".json", ""))
        return next((name for name in names if name in self.files), None)


def of(folder: Path, latitude: trees.Latitude | None, reader: Reader | None) -> Contents:
    """The contents as the reader froze them. Without one they are the disk's, and nothing is hashed."""
    if reader:
        return Contents(
            folder, {file.name: file.read for file in reader.tree(folder, latitude=latitude) if file.sha256}
        )
    entries = trees.walk(folder, follow=True, latitude=latitude)
    return Contents(folder, {entry.name: entry.path.read_bytes for entry in entries if entry.path.is_file()})
