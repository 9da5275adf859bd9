"""bakery's images among an account's AMIs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from bakery import aws
from bakery.aws import amis, prices, tags
from bakery.core import times
from bakery.core.files import Json

VERSION = r"\d{8}\.\d+"


@dataclass(frozen=True)
class Image:
    recipe: str
    version: str
    name: str
    ami_id: str
    region: str
    fingerprint: str
    ssh_user: str
    raw: Json = field(repr=False, compare=False)

    @classmethod
    def of(cls, raw: Json, region: str) -> "Image | None":
        """None unless bakery made it and it passed its boot test. A hand-made copy has the tags, not the name."""
        marks = tags.of(raw)
        recipe, version = marks.get(tags.RECIPE), marks.get(tags.VERSION, "")
        ours = recipe and re.fullmatch(VERSION, version) and raw.get("Name") == f"{recipe}-{version}"
        if not (recipe and ours and marks.get(tags.STATE) == tags.READY and raw["State"] == "available"):
            return None
        details = marks.get(tags.FINGERPRINT, ""), marks.get(tags.SSH_USER, "")
        return cls(recipe, version, raw["Name"], raw["ImageId"], region, *details, raw)

    @property
    def tags(self) -> dict[str, str]:
        return tags.of(self.raw)

    @property
    def created(self) -> str:
        return times.iso(times.parse_instant(self.raw["CreationDate"]))

    @property
    def home(self) -> str:
        """The region that baked it, and holds its record."""
        return self.tags.get(tags.HOME, self.region)

    @property
    def deprecated(self) -> bool:
        """Or about to be: AWS takes no deprecation time that is not ahead."""
        soon = times.now() + timedelta(minutes=5)
        return "DeprecationTime" in self.raw and times.parse_instant(self.raw["DeprecationTime"]) <= soon

    def summary(self) -> Json:
        keys = ("recipe", "version", "name", "ami_id", "region", "fingerprint", "ssh_user", "created")
        return {key: getattr(self, key) for key in keys}


def order(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def ready(cloud: aws.Cloud, recipe: str | None = None, **wanted: str) -> list[Image]:
    """Our boot-tested images, by recipe and then oldest first."""
    marks: dict[str, str | list[str]] = {f"tag:{tags.STATE}": tags.READY, **wanted}
    if recipe:
        marks[f"tag:{tags.RECIPE}"] = recipe
    found = filter(None, (Image.of(raw, cloud.region) for raw in amis.own_amis(cloud, marks)))
    images = (image for image in found if recipe in (None, image.recipe))
    return sorted(images, key=lambda image: (image.recipe, order(image.version), image.created))


def copy_of(cloud: aws.Cloud, recipe: str, version: str, home: str) -> Image | None:
    """That version in this region, unless it is one that this region baked under the same number."""
    return next((image for image in ready(cloud, recipe, name=f"{recipe}-{version}") if image.home == home), None)


def ready_by_id(cloud: aws.Cloud, ami_id: str) -> Image | None:
    raw = amis.describe(cloud, ami_id)
    return Image.of(raw, cloud.region) if raw else None


def monthly_storage(cloud: aws.Cloud, recipe: str | None) -> Callable[[Image], float | None]:
    """Gives an image's cost at most: blocks that it shares with its parent are billed once."""
    price, gib = prices.of_snapshot_gib(cloud), {}
    if price is not None:
        wanted = aws.filters({f"tag:{tags.RECIPE}": recipe or "*"})
        with aws.tolerating(*aws.DENIED):
            for raw in cloud.pages(
                "ec2", "describe_snapshots", "Snapshots", OwnerIds=["self"], Filters=wanted, MaxResults=1000
            ):
                gib[raw["SnapshotId"]] = raw.get("FullSnapshotSizeInBytes", raw["VolumeSize"] << 30) / 2**30

    def cost(image: Image) -> float | None:
        ids = amis.snapshots_of(image.raw)
        return round(price * sum(gib[id] for id in ids), 4) if price is not None and gib.keys() >= set(ids) else None

    return cost
