"""What it costs to keep images."""

from dataclasses import dataclass

from bakery import aws
from bakery.aws import amis, prices, tags
from bakery.registry.images import Image

_GIB = 2**30


@dataclass(frozen=True)
class StorageCost:
    """The price and the sizes of snapshots, read once for a whole list of images."""

    price_per_gib: float | None
    gib_by_snapshot: dict[str, float]

    @classmethod
    def read(cls, cloud: aws.Cloud, recipe: str | None) -> "StorageCost":
        """Ask AWS about one recipe's snapshots, or about all of ours. Without a price, none is listed."""
        price = prices.of_snapshot_gib(cloud)
        if price is None:
            return cls(None, {})
        sizes = {}
        request = {
            "OwnerIds": ["self"],
            "Filters": aws.filters({f"tag:{tags.RECIPE}": recipe or "*"}),
            "MaxResults": 1000,
        }
        with aws.tolerating(*aws.DENIED):
            for raw in cloud.pages("ec2", "describe_snapshots", "Snapshots", **request):
                sizes[raw["SnapshotId"]] = raw.get("FullSnapshotSizeInBytes", raw["VolumeSize"] * _GIB) / _GIB
        return cls(price, sizes)

    def monthly(self, image: Image) -> float | None:
        """The most that the image costs a month in US dollars: blocks that its parent has too are billed once."""
        if self.price_per_gib is None:
            return None
        snapshots = amis.snapshots_of(image.raw)
        if any(snapshot not in self.gib_by_snapshot for snapshot in snapshots):
            return None
        return round(self.price_per_gib * sum(self.gib_by_snapshot[snapshot] for snapshot in snapshots), 4)
