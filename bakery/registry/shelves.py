"""Where the cache of compiled components lies: in the record's bucket, or in a folder with the same layout."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from bakery import aws
from bakery.core import files
from bakery.registry.record import Record

TOP = "compiled"


@dataclass(frozen=True)
class StoredFile:
    """One version of one file."""

    name: str  # below the top
    size: int
    written: datetime
    is_current: bool = True  # and not an earlier version, or the mark of a deletion
    version: str = ""


class Shelf(Protocol):
    """Files of any size, by name."""

    def place(self, name: str) -> str:
        """A file's address or path, for a message."""

    def get(self, name: str, target: Path) -> bool:
        """Copy a file to this machine. Gives whether there is one."""

    def put(self, name: str, source: Path) -> None:
        """Store a file, whole or not at all."""

    def everything(self) -> list[StoredFile]:
        """All that takes space."""

    def remove(self, going: Sequence[StoredFile]) -> None:
        """Delete these for good."""


@dataclass(frozen=True)
class BucketShelf:
    """The record's bucket. It keeps versions, so a file stops costing only when each is deleted by its id."""

    record: Record

    def place(self, name: str) -> str:
        return self.record.url(f"{TOP}/{name}")

    def get(self, name: str, target: Path) -> bool:
        with aws.tolerating("NoSuchKey", "NoSuchBucket"):
            answer = self.record.s3.get_object(**self.record.ours, Key=f"{TOP}/{name}")
            with target.open("wb") as file:
                shutil.copyfileobj(answer["Body"], file, files.MIB)
            return True
        return False

    def put(self, name: str, source: Path) -> None:
        if not self.record.exists():  # a container may come before the first AMI
            self.record.ensure()
        # In one part, since the parts of an interrupted upload would be billed unseen.
        with source.open("rb") as file:
            self.record.s3.put_object(**self.record.ours, Key=f"{TOP}/{name}", Body=file)

    def everything(self) -> list[StoredFile]:
        found = []
        paginator = self.record.s3.get_paginator("list_object_versions")
        with aws.tolerating("NoSuchBucket"):
            for page in paginator.paginate(**self.record.ours, Prefix=f"{TOP}/"):
                for kind in ("Versions", "DeleteMarkers"):
                    for each in page.get(kind, []):
                        name = each["Key"].removeprefix(f"{TOP}/")
                        is_current = kind == "Versions" and each["IsLatest"]
                        size = each.get("Size", 0)
                        found.append(StoredFile(name, size, each["LastModified"], is_current, each["VersionId"]))
        return found

    def remove(self, going: Sequence[StoredFile]) -> None:
        # The oldest first, since to delete the newest version brings back the one before it.
        for file in sorted(going, key=lambda file: (file.is_current, file.written)):
            self.record.s3.delete_object(**self.record.ours, Key=f"{TOP}/{file.name}", VersionId=file.version)


@dataclass(frozen=True)
class FolderShelf:
    """A folder of this machine, for containers that are baked without an account."""

    home: Path

    def place(self, name: str) -> str:
        return str(self._path(name))

    def _path(self, name: str) -> Path:
        return self.home / TOP / name

    def get(self, name: str, target: Path) -> bool:
        with suppress(FileNotFoundError):
            shutil.copyfile(self._path(name), target)
            return True
        return False

    def put(self, name: str, source: Path) -> None:
        self._path("").mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path(name).parent.mkdir(parents=True, exist_ok=True)
        with files.drafting(self._path(name)) as draft:
            shutil.copyfile(source, draft)

    def everything(self) -> list[StoredFile]:
        top = self._path("")
        found = []
        for path in filter(Path.is_file, top.rglob("*")):
            status = path.stat()
            written = datetime.fromtimestamp(status.st_mtime, UTC)
            found.append(StoredFile(path.relative_to(top).as_posix(), status.st_size, written))
        return found

    def remove(self, going: Sequence[StoredFile]) -> None:
        for file in going:
            self._path(file.name).unlink(missing_ok=True)
            with suppress(OSError):  # the folder still holds a file
                self._path(file.name).parent.rmdir()
