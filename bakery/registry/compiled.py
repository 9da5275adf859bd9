"""The entries of the cache of compiled components, and which of them are no longer worth keeping.

An entry is a folder NAME/KEY. Its `entry.json` is written last, and names the tar file beside it by its sha256. So two
bakes that store the same key at once cannot mix their files.
"""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pydantic import Field

from bakery.core import files, times
from bakery.core.errors import Damaged
from bakery.registry.document import Document, Instant
from bakery.registry.shelves import Shelf, StoredFile

_DOCUMENT = "entry.json"
_OURS = re.compile(r"([^/]+/[0-9a-f]{64})/[^/]+")
_MOST_USERS = 100
# bakery cannot know whether a container still exists, so its entries go by their age.
_KEPT_FOR_CONTAINERS = timedelta(days=30)
# A younger tar file that nothing names may be one whose `entry.json` is about to be written.
_TIME_TO_STORE = timedelta(days=1)


class User(Document):
    """An AMI that holds what an entry installs."""

    recipe: str = Field(description="Its recipe.")
    version: str = Field(description="Its version.")
    region: str = Field(description="The region in which it was baked.")


class Entry(Document):
    """What one compile made."""

    sha256: str = Field(pattern=r"^[0-9a-f]{64}$", description="The checksum of its tar file.")
    links_to: dict[str, str] = Field(description="The checksum of each shared library that it links to, by path.")
    compiled_by: str = Field(description="The name of the image whose bake compiled it.")
    compiled_at: Instant = Field(description="When that was, in UTC.")
    images: list[User] = Field([], description="The AMIs that have used it, the newest last.")
    last_container: Instant | None = Field(None, description="When a container last used it.")

    def used_by(self, image: User | None) -> "Entry":
        """The entry after one more AMI has used it, or with None a container."""
        if image is None:
            return self.model_copy(update={"last_container": times.iso()})
        return self.model_copy(update={"images": [*self.images, image][-_MOST_USERS:]})


def archive_name(folder: str, entry: Entry) -> str:
    return f"{folder}/{entry.sha256}.tar.gz"


def read(shelf: Shelf, folder: str) -> Entry | None:
    """The entry in a folder, if there is one. Raises `Damaged`."""
    name = f"{folder}/{_DOCUMENT}"
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        copy = Path(scratch, _DOCUMENT)
        if not shelf.get(name, copy):
            return None
        if copy.stat().st_size > files.MIB:
            raise Damaged(f"{shelf.place(name)} is too large to be an entry.", "Delete it.")
        return Entry.parse(files.load_versioned(copy.read_bytes(), shelf.place(name)), shelf.place(name))


def write(shelf: Shelf, folder: str, entry: Entry) -> None:
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        copy = Path(scratch, _DOCUMENT)
        copy.write_text(files.dump_versioned(entry.plain()), "utf-8")
        shelf.put(f"{folder}/{_DOCUMENT}", copy)


@dataclass(frozen=True)
class Waste:
    """What a trim removes from the folder of one entry."""

    folder: str
    files: list[StoredFile]
    entry: Entry | None  # if the entry itself goes, and not only what is left of earlier ones

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def waste(shelf: Shelf, may_exist: Callable[[User], bool]) -> list[Waste]:
    """The entries that no AMI and no recent container uses, and the files that belong to no entry."""
    by_folder = defaultdict(list)
    for file in shelf.everything():
        if named := _OURS.fullmatch(file.name):
            by_folder[named[1]].append(file)
    found = [_waste_in(shelf, folder, stored, may_exist) for folder, stored in sorted(by_folder.items())]
    return [each for each in found if each.files]


def _waste_in(shelf: Shelf, folder: str, stored: list[StoredFile], may_exist: Callable[[User], bool]) -> Waste:
    try:
        entry = read(shelf, folder)
    except Damaged:
        entry = None
    if entry and not _is_in_use(entry, may_exist):
        return Waste(folder, stored, entry)
    needed = (f"{folder}/{_DOCUMENT}", archive_name(folder, entry)) if entry else ()
    going = []
    for file in stored:
        is_stray = file.name not in needed and times.now() - file.written > _TIME_TO_STORE
        if is_stray or not file.is_current:
            going.append(file)
    return Waste(folder, going, None)


def _is_in_use(entry: Entry, may_exist: Callable[[User], bool]) -> bool:
    if entry.last_container and times.now() - times.parse_instant(entry.last_container) < _KEPT_FOR_CONTAINERS:
        return True
    return any(map(may_exist, entry.images))
