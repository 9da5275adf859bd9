"""What is tied to a recipe's images: their children, their copies and what uses them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import copies, usage
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.registry.usage import Use


@dataclass(frozen=True)
class RegionalAmi:
    """An original or a copy in any state, as its region describes it."""

    region: str
    raw: Json

    @property
    def ami_id(self) -> str:
        return str(self.raw["ImageId"])


class Ties:
    """The ties that have been seen so far. Each look only adds, since a listing that lacks one may be out of date."""

    def __init__(self, record: Record, recipe: str, originals: Sequence[Image], regions: Sequence[str]) -> None:
        self.record = record
        self.recipe = recipe
        self.regions = regions
        self._versions = {image.ami_id: image.version for image in originals}
        self.children: dict[str, str] = {}  # a child's name, by the parent's version
        self.copies: dict[str, list[RegionalAmi]] = defaultdict(list)  # by version
        self.uses: dict[str, Use] = {}  # by AMI id

    def look(self) -> None:
        """List children, copies and uses once more. It is an error if a region cannot be read."""
        home = self.record.cloud
        for raw in amis.own_amis(home, {f"tag:{tags.PARENT}": f"{self.recipe}:*"}):
            _, _, parent_version = tags.of(raw)[tags.PARENT].partition(":")
            self.children[parent_version] = raw["Name"]
        for region in self.regions:
            try:
                self._look_in(home.in_region(region))
            except aws.ERRORS as error:
                failure = aws.explain(error)
                cause = f"Cannot see what uses images in {region}, so nothing is removed. {failure.message}"
                raise BakeryError(cause, failure.remedy) from error

    def add_recorded_copies(self, going: Sequence[Image]) -> None:
        """Add the copies that only the record knows. They would stay, and be billed, after their original is gone."""
        recorded = copies.read(self.record, self.recipe)
        for image in going:
            for region, ami_id in recorded.of_version(image.version).items():
                if self._has_copy(image.version, ami_id):
                    continue
                cloud = self.record.cloud.in_region(region)
                if raw := lag.until(cloud, partial(amis.describe, cloud, ami_id)):
                    self.copies[image.version].append(RegionalAmi(region, raw))

    def _look_in(self, cloud: aws.Cloud) -> None:
        self.uses |= usage.uses(cloud, self.recipe)
        from_home = {f"tag:{tags.HOME}": self.record.cloud.region, f"tag:{tags.RECIPE}": self.recipe}
        for raw in amis.own_amis(cloud, {**from_home}):
            version = self._versions.get(tags.of(raw).get(tags.SOURCE, ""))
            if version and raw["Name"] == f"{self.recipe}-{version}" and not self._has_copy(version, raw["ImageId"]):
                self.copies[version].append(RegionalAmi(cloud.region, raw))

    def _has_copy(self, version: str, ami_id: str) -> bool:
        return any(copy.ami_id == ami_id for copy in self.copies[version])
