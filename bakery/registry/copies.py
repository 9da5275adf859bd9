"""The ids of a recipe's copies, kept in the record because a listing may not show a new copy yet."""

from bakery.aws import lag
from bakery.core.files import Json
from bakery.registry import images
from bakery.registry.images import Image
from bakery.registry.record import Record


def _key(recipe: str) -> str:
    return f"recipes/{recipe}/copies.json"


def read(record: Record, recipe: str) -> dict[str, dict[str, str]]:
    """The latest copy that `publish` started, by version and region."""
    return dict((record.read(_key(recipe)) or {}).get("copies", {}))


def spent(record: Record, recipe: str) -> set[str]:
    """Copies that failed or were found to be gone, whatever a listing says of them."""
    return set((record.read(_key(recipe)) or {}).get("spent", []))


def note(record: Record, image: Image, region: str, ami_id: str) -> None:
    def change(stored: Json | None) -> Json:
        document = stored or {"copies": {}, "spent": []}
        document["copies"].setdefault(image.version, {})[region] = ami_id
        return document

    record.update(_key(image.recipe), change)


def note_spent(record: Record, image: Image, region: str, ami_id: str) -> None:
    def change(stored: Json | None) -> Json:
        document = stored or {"copies": {}, "spent": []}
        if document["copies"].get(image.version, {}).get(region) == ami_id:
            del document["copies"][image.version][region]
        document["spent"] = sorted({*document["spent"], ami_id})
        return document

    record.update(_key(image.recipe), change)


def find(record: Record, recipe: str, version: str, region: str) -> Image | None:
    """That version's ready copy in the region."""
    cloud = record.cloud.in_region(region)

    def listed() -> Image | None:
        return images.copy_of(cloud, recipe, version, record.cloud.region)

    if copy := listed():
        return copy
    if region in read(record, recipe).get(version, {}):
        return lag.until(cloud, listed)
    return None
