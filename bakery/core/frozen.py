"""Files as they were at one moment. What is hashed is what is later used, whatever happens on disk in between.

Small files are kept in memory. Of a big one only the digest is kept, until `BigFiles` makes a verified copy of it.
"""

import hashlib
import io
import os
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from bakery.core import download, trees
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import LARGEST_DOCUMENT, MIB, require_at_most

LARGEST_IN_MEMORY = MIB // 4
_MEMORY_FOR_A_TREE = 4 * MIB


@dataclass(frozen=True)
class FrozenFile:
    """A file, a link or a folder."""

    name: str  # relative to the top of its tree, which is "."
    mode: int
    link: str | None = None
    sha256: str | None = None  # None for a link or a folder
    content: bytes | None = field(default=None, repr=False)  # None for a big file too
    source: Path | None = field(default=None, compare=False)  # None once it has left this machine

    def read(self) -> bytes:
        """The content that has this file's digest. A file that is too large to be held whole is refused unread."""
        if self.content is not None:
            return self.content
        if self.source and self.source.is_file():
            require_at_most(LARGEST_DOCUMENT, self.source.stat().st_size, self.source)
        return b"".join(_verified_chunks(self))


# A file or a folder with all that is in it, in a fixed order and with the top first.
FrozenTree = tuple[FrozenFile, ...]


class Reader:
    """Freezes each path once, however many recipes name it."""

    def __init__(self) -> None:
        self._trees: dict[tuple[Path, bool, trees.Latitude | None], FrozenTree] = {}

    def tree(self, top: Path, *, follow: bool = True, latitude: trees.Latitude | None = None) -> FrozenTree:
        """Links below the top stay links, unless `follow`."""
        key = (top, follow, latitude)
        if key not in self._trees:
            self._trees[key] = tuple(_freeze(top, follow, latitude))
        return self._trees[key]


def _freeze(top: Path, follow: bool, latitude: trees.Latitude | None) -> Iterator[FrozenFile]:
    room = _MEMORY_FOR_A_TREE
    for entry in trees.walk(top, follow=follow, latitude=latitude):
        if entry.link or entry.path.is_dir():
            yield FrozenFile(entry.name, entry.mode, entry.link)
            continue
        limit = min(LARGEST_IN_MEMORY, room)
        with _opened(entry.path) as stream:
            start = stream.read(limit + 1)
        if len(start) > limit:
            yield FrozenFile(entry.name, entry.mode, sha256=download.file_sha256(entry.path), source=entry.path)
        else:
            room -= len(start)
            sha256 = hashlib.sha256(start).hexdigest()
            yield FrozenFile(entry.name, entry.mode, sha256=sha256, content=start, source=entry.path)


def digest(tree: FrozenTree) -> str:
    """A digest of every name, mode, link and byte. It equals `trees.digest` of the folder."""
    return trees.digest_of_data([(file.name, file.mode, file.link, file.sha256 or False) for file in tree])


def _opened(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def _verified_chunks(file: FrozenFile) -> Iterator[bytes]:
    """The bytes at the file's source. Raises after the last of them if they are not the ones that were hashed."""
    if file.source is None:
        raise BakeryError(f"Only the digest of {file.name} was kept.", "Supply the file.")
    found = hashlib.sha256()
    with _opened(file.source) as stream:
        while chunk := stream.read(MIB):
            found.update(chunk)
            yield chunk
    if found.hexdigest() != file.sha256:
        raise BakeryError(f"{file.source} changed while the build was being planned.", "Run it again.")


class _Slice(io.RawIOBase):
    """A part of an open file, with a position of its own, since several bakes read at once."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor = descriptor
        self._position = start
        self._end = start + size

    def read(self, size: int = -1) -> bytes:
        left = self._end - self._position
        chunk = os.pread(self._descriptor, left if size < 0 else min(size, left), self._position)
        self._position += len(chunk)
        return chunk


class BigFiles:
    """Private copies of the files that are not in memory, one for each digest. `big_files()` makes one."""

    def __init__(self, storage: IO[bytes]) -> None:
        self._storage = storage
        self._places: dict[str, tuple[int, int]] = {}  # the start and the size, by digest
        self._lock = threading.Lock()

    def hold(self, wanted: Iterable[FrozenFile]) -> None:
        """Copy the big ones of these files now."""
        for file in wanted:
            if file.sha256 and file.content is None:
                self._place(file)

    def _place(self, file: FrozenFile) -> tuple[int, int]:
        assert file.sha256
        with self._lock:
            if file.sha256 not in self._places:
                start = self._storage.tell()
                for chunk in _verified_chunks(file):
                    self._storage.write(chunk)
                self._storage.flush()
                self._places[file.sha256] = (start, self._storage.tell() - start)
            return self._places[file.sha256]

    def open(self, file: FrozenFile) -> tuple[io.BytesIO | io.RawIOBase, int]:
        """The content of any frozen file as a stream, and its size."""
        if file.content is not None:
            return io.BytesIO(file.content), len(file.content)
        start, size = self._place(file)
        return _Slice(self._storage.fileno(), start, size), size

    def write_tree(self, tree: FrozenTree, target: Path) -> None:
        """Write a tree that has no links to `target`."""
        target.parent.mkdir(parents=True, exist_ok=True)
        for file in tree:
            path = target / file.name
            if file.sha256:
                stream, _ = self.open(file)
                with path.open("wb") as sink:
                    while chunk := stream.read(MIB):
                        sink.write(chunk)
            else:
                path.mkdir(exist_ok=True)
            path.chmod(file.mode | stat.S_IWUSR)


@contextmanager
def big_files() -> Iterator[BigFiles]:
    """The copies are in a temporary file without a name, so not even SIGKILL leaves them behind."""
    with tempfile.TemporaryFile() as storage:
        yield BigFiles(storage)
