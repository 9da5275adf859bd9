"""Roles and user files as bakery sees them, for the fingerprint and the builder alike."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bakery.core import download
from bakery.core.errors import BadInput

# Neither is content, and .git may hold a token.
_LEFT_OUT = (".git", "__pycache__")


@dataclass(frozen=True)
class Entry:
    """A file, folder or link of a tree."""

    path: Path
    name: str  # relative to the top; "." for the top itself
    mode: int  # without the write bits that only tell of a checkout's umask
    link: str | None


@dataclass(frozen=True)
class Latitude:
    """What is passed over in a tree that somebody else published, and of which a bake uses only a part."""

    unread: tuple[str, ...] = ()  # paths from its top; links that lead nowhere or in a circle are passed over too


def walk(top: Path, *, follow: bool, latitude: Latitude | None = None, name: str = ".") -> Iterator[Entry]:
    """The entries of a tree, in a fixed order. Links below the top are kept as links unless `follow` is set."""
    try:
        if name != "." and top.is_symlink():
            if not follow:
                yield Entry(top, name, 0o777, os.readlink(top))
                return
            if fault := _fault_of_link(top, depth=name.count("/") + 1):
                if latitude:
                    return
                raise BadInput(f"The link {top} {fault}.", "Repair or remove it.")
        mode = top.stat().st_mode
        children = sorted(top.iterdir()) if stat.S_ISDIR(mode) else []
    except OSError as error:
        raise BadInput(f"Cannot read {top}: {error.strerror}.", "Repair or remove it.") from error
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise BadInput(f"{top} is not a file, folder or link.", "Remove it.")
    yield Entry(top, name, mode & 0o755, None)
    unread = latitude.unread if latitude else ()
    for child in children:
        child_name = str(Path(name, child.name))
        if child.name not in _LEFT_OUT and child_name not in unread:
            yield from walk(child, follow=follow, latitude=latitude, name=child_name)


def _fault_of_link(link: Path, depth: int) -> str | None:
    """Why a link that lies this deep in its tree cannot be followed."""
    if not link.exists():
        return f"leads to {os.readlink(link)}, which does not exist"
    target = link.resolve()
    if any(folder.resolve().is_relative_to(target) for folder in link.parents[:depth]):
        return "leads to a folder that it is in"
    return None


def digest_of_data(value: object) -> str:
    """The sha256 of JSON data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest(top: Path, *, follow: bool = True) -> str:
    """The sha256 of a tree's names, modes, links and contents."""
    rows = []
    for entry in walk(top, follow=follow):
        content: str | bool = False  # a folder or a link has none
        if not entry.link and entry.path.is_file():
            content = download.file_sha256(entry.path)
        rows.append((entry.name, entry.mode, entry.link, content))
    return digest_of_data(rows)
