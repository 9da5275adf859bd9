"""Listings of images that have caught up with the ledger, which unlike EC2 never lags."""

from contextlib import suppress
from datetime import timedelta

from bakery import aws
from bakery.aws import lag
from bakery.core import times
from bakery.registry import ledger, listing
from bakery.registry.images import Image, order
from bakery.registry.pointers import LATEST
from bakery.registry.record import Record

_JUST_BUILT = timedelta(minutes=15)


def images_of(record: Record, recipe: str) -> list[Image]:
    """The recipe's ready images, oldest first, once listings have shown the target of each of its channels."""
    needed = {move.ami_id for move in ledger.read(record, recipe).targets().values()}
    seen: dict[str, Image] = {}

    def has_caught_up() -> bool:
        seen.update({image.ami_id: image for image in listing.ready(record.cloud, recipe)})
        return needed <= seen.keys()

    lag.until(record.cloud, has_caught_up)
    return sorted(seen.values(), key=lambda image: (order(image.version), image.created))


def with_fingerprint(cloud: aws.Cloud, recipe: str, fingerprint: str) -> list[Image]:
    """The image that was just built from these inputs, for when a listing by fingerprint shows none."""
    with suppress(*aws.FAILURES):  # a plan can do without S3
        record = Record(cloud)
        latest = ledger.read(record, recipe).target(LATEST)
        if latest is None or times.now() - times.parse_instant(latest.when) > _JUST_BUILT:
            return []
        if record.manifest(recipe, latest.version).fingerprint == fingerprint:
            image = lag.until(cloud, lambda: listing.by_id(cloud, latest.ami_id))
            return [image] if image else []
    return []
