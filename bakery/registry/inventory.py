"""What `bakery images` lists: each image with its channels and what its storage costs."""

from dataclasses import dataclass

from bakery import aws
from bakery.core.files import Json
from bakery.registry import health, listing, pointers
from bakery.registry.images import Image
from bakery.registry.storage_cost import StorageCost


@dataclass(frozen=True, eq=False)
class ListedImage(Image):
    """An image of a listing."""

    channels: tuple[str, ...]  # those that point at it
    monthly_cost: float | None  # in US dollars; None if unknown

    def summary(self) -> Json:
        return {
            **super().summary(),
            "channels": list(self.channels),
            "deprecated": self.deprecated,
            "monthly_cost": self.monthly_cost,
        }


def read(cloud: aws.Cloud, recipe: str | None, with_deprecated: bool) -> list[ListedImage]:
    """The images by recipe, oldest first. One that a channel points at is listed even if it is deprecated."""
    targets = pointers.listed(cloud, recipe)
    channels_by_ami: dict[str, list[str]] = {}
    for (_, channel), ami_id in sorted(targets.items()):
        channels_by_ami.setdefault(ami_id, []).append(channel)
    storage = StorageCost.read(cloud, recipe)
    ready = listing.ready(cloud, recipe)
    health.warn_of_dangling(cloud, targets, ready)
    listed = []
    for image in ready:
        channels = tuple(channels_by_ami.get(image.ami_id, ()))
        if channels or with_deprecated or not image.deprecated:
            listed.append(ListedImage(**vars(image), channels=channels, monthly_cost=storage.monthly(image)))
    return listed
