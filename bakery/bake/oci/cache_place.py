"""Where a container's bake keeps compiled components. It looks for an account only if the user has named one."""

from collections.abc import Callable

from bakery import aws
from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.core.settings import Settings
from bakery.registry import compiled
from bakery.registry.record import Record
from bakery.registry.shelves import BucketShelf, FolderShelf, Shelf


def opener(settings: Settings, connect: Callable[[], aws.Cloud]) -> Callable[[], Shelf] | None:
    """What opens the cache once a role compiles, or None if the cache is off."""
    if not settings.compile_cache:
        return None
    if settings.local or settings.bucket:
        return lambda: BucketShelf(Record(connect()))
    return lambda: FolderShelf(settings.home)


def trim_folder(settings: Settings) -> None:
    """Remove this machine's entries that no bake has used for long. `prune` trims only the bucket."""
    shelf = FolderShelf(settings.home)
    try:
        for each in compiled.waste(shelf, may_exist=lambda image: False):
            shelf.remove(each.files)
    except (OSError, BakeryError) as error:
        progress.warn(f"The cache in {shelf.place('')} was not trimmed: {error}")
