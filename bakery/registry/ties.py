"""What is tied to a recipe's images: their children, their copies and what uses them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import copies, usage
from bakery.registry.images import Image
from bakery.registry.record import Record


class Ties:
    """Each look only adds, since a listing that lacks something may just be out of date."""

    def __init__(self, record: Record, recipe: str, originals: Sequence[Image], regions: Sequence[str]) -> None:
        self.record, self.recipe, self.regions = record, recipe, regions
        self._versions = {image.ami_id: image.version for image in originals}
        self.children: dict[str, str] = {}  # a child's name, by the parent's version
        self.copies: dict[str, list[tuple[str, Json]]] = defaultdict(list)  # region and AMI, by version
        self.users: dict[str, str] = {}  # by AMI id

    def look(self) -> None:
        home = self.record.cloud
        for raw in amis.own_amis(home, {f"tag:{tags.PARENT}": f"{self.recipe}:*"}):
            self.children[tags.of(raw)[tags.PARENT].partition(":")[2]] = raw["Name"]
        for region in self.regions:
            try:
                self._look_in(home.in_region(region))
            except aws.ERRORS as error:
                failure = aws.explain(error)
                cause = f"Cannot see what uses images in {region}, so nothing is removed. {failure.message}"
                raise BakeryError(cause, failure.remedy) from error

    def add_recorded_copies(self, going: Sequence[Image]) -> None:
        """A copy that no listing showed would stay, and be billed, after its original is gone."""
        recorded = copies.read(self.record, self.recipe)
        for image in going:
            for region, ami_id in recorded.get(image.version, {}).items():
                if not self._has_copy(image.version, ami_id):
                    cloud = self.record.cloud.in_region(region)
                    if raw := lag.until(cloud, partial(amis.describe, cloud, ami_id)):
                        self.copies[image.version].append((region, raw))

    def _look_in(self, cloud: aws.Cloud) -> None:
        self.users |= usage.users(cloud, self.recipe)
        wanted = {f"tag:{tags.HOME}": self.record.cloud.region, f"tag:{tags.RECIPE}": self.recipe}
        for raw in amis.own_amis(cloud, {**wanted}):
            version = self._versions.get(tags.of(raw).get(tags.SOURCE, ""))
            if version and raw["Name"] == f"{self.recipe}-{version}" and not self._has_copy(version, raw["ImageId"]):
                self.copies[version].append((cloud.region, raw))

    def _has_copy(self, version: str, ami_id: str) -> bool:
        return any(raw["ImageId"] == ami_id for _, raw in self.copies[version])
