"""An image's copies in other regions. The record keeps their ids, because a listing may not show a new copy yet."""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

from pydantic import Field

from bakery import aws
from bakery.aws import lag
from bakery.core.files import Json
from bakery.registry import listing, pointers
from bakery.registry.document import Document
from bakery.registry.images import Image
from bakery.registry.record import Record

_IF_DAMAGED = "Delete it: copies are then found by their tags."


class CopyFile(Document):
    """A recipe's copies.json."""

    copies: dict[str, dict[str, str]] = Field(
        description="The AMI id of the latest copy that `publish` started, by version and then by region."
    )
    spent: list[str] = Field(description="Copies that failed or were found to be gone, whatever a listing says.")

    def of_version(self, version: str) -> dict[str, str]:
        """The AMI ids of one version's copies, by region."""
        return self.copies.get(version, {})

    def with_copy(self, version: str, region: str, ami_id: str) -> Self:
        by_region = self.of_version(version) | {region: ami_id}
        return self.model_copy(update={"copies": self.copies | {version: by_region}})

    def with_spent(self, version: str, ami_id: str) -> Self:
        left = {region: other for region, other in self.of_version(version).items() if other != ami_id}
        return self.model_copy(update={"copies": self.copies | {version: left}, "spent": sorted({*self.spent, ami_id})})


def _key(recipe: str) -> str:
    return f"recipes/{recipe}/copies.json"


def _parse(record: Record, recipe: str, data: Json | None) -> CopyFile:
    if data is None:
        return CopyFile(copies={}, spent=[])
    return CopyFile.parse(data, record.url(_key(recipe)), _IF_DAMAGED)


def read(record: Record, recipe: str) -> CopyFile:
    """What the record knows of the recipe's copies."""
    return _parse(record, recipe, record.read(_key(recipe), _IF_DAMAGED))


def update(record: Record, recipe: str, change: Callable[[CopyFile], CopyFile]) -> None:
    """Store what `change` makes of the file. If others write too, it runs again on theirs."""
    record.update(_key(recipe), lambda data: change(_parse(record, recipe, data)).plain(), _IF_DAMAGED)


def note_gone(record: Record, recipe: str, version: str, ami_id: str) -> None:
    """Note that a copy failed or was removed, so that nobody waits for a listing to show it."""
    update(record, recipe, lambda known: known.with_spent(version, ami_id))


def find(record: Record, recipe: str, version: str, region: str) -> Image | None:
    """That version's ready copy in the region. A copy that the record knows is waited for."""
    cloud = record.cloud.in_region(region)

    def listed() -> Image | None:
        return listing.copy_of(cloud, recipe, version, record.cloud.region)

    if copy := listed():
        return copy
    if region in read(record, recipe).of_version(version):
        return lag.until(cloud, listed)
    return None


def ids_by_region(cloud: aws.Cloud, image: Image) -> dict[str, str]:
    """The image's AMI id in each region that has it, its own region included."""
    found = {image.region: image.ami_id}
    for region in pointers.regions(cloud, image.recipe):
        if region == image.region:
            continue
        copy = listing.copy_of(cloud.in_region(region), image.recipe, image.version, image.home)
        if copy is None:
            with suppress(*aws.FAILURES):  # the record may know of a copy that is not listed yet, but S3 is optional
                copy = find(Record(cloud.in_region(image.home)), image.recipe, image.version, region)
        if copy:
            found[region] = copy.ami_id
    return dict(sorted(found.items()))
