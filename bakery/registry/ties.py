"""What is tied to a recipe's images: their children, their copies and what uses them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core import interrupts, progress, times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import copies, usage
from bakery.registry.images import VERSION, Image, RegionalAmi
from bakery.registry.parameters import Parameters
from bakery.registry.record import Record
from bakery.registry.usage import Use

_REGIONS_AT_ONCE = 8


class Ties:
    """The ties that have been seen so far. Each look only adds, since a listing that lacks one may be out of date."""

    def __init__(self, record: Record, recipe: str, originals: Sequence[Image]) -> None:
        self.record = record
        self.recipe = recipe
        self.since = times.now()
        self.sources = {image.version: image.ami_id for image in originals}  # also of copies whose original is gone
        self.children: dict[str, str] = {}  # a child's name, by the parent's version
        self.copies: dict[str, list[RegionalAmi]] = defaultdict(list)  # by version
        self.uses: dict[str, Use] = {}  # by AMI id or name
        self._parameters: dict[str, Parameters] = {}  # by region
        self._missing: set[str] = set()  # recorded copies that were waited for in vain

    def look(self, regions: Iterable[str], only: Sequence[Image] | None = None) -> None:
        """List children, copies and uses once more, of all images or of a few. All regions must be readable."""
        home = self.record.cloud
        for region in regions:
            try:
                self._look_in(home.in_region(region), only)
            except aws.FAILURES as error:
                failure = aws.explain(error)
                cause = f"Cannot see what uses images in {region}, so nothing is removed. {failure.message}"
                raise BakeryError(cause, failure.remedy) from error
        # After the instances: a child's image appears before its builder ends, so one of the two is always seen.
        parents = [f"{self.recipe}:{image.version}" for image in only] if only else f"{self.recipe}:*"
        for raw in amis.own_amis(home, {f"tag:{tags.PARENT}": parents}):
            _, _, parent_version = tags.of(raw)[tags.PARENT].partition(":")
            self.children[parent_version] = raw["Name"]

    def look_elsewhere(self) -> None:
        """Read the parameters of the regions that hold no image, since a team may keep all its ids in one region."""
        home = self.record.cloud
        enabled = {region["RegionName"] for region in home.ec2.describe_regions().get("Regions", [])}
        with interrupts.side_by_side(_REGIONS_AT_ONCE) as start:
            answers = {}
            for region in sorted(enabled - self._parameters.keys()):
                answers[region] = start(partial(_uses_by_parameters, home.in_region(region)))
            unread = []
            for region, answer in answers.items():
                try:
                    self.uses |= answer.result()
                except aws.FAILURES:  # organisations often close the regions that they do not use
                    unread.append(region)
        if unread:
            progress.warn(f"The parameters in {', '.join(unread)} cannot be read, so they keep no image.")

    def add_recorded_copies(self, going: Sequence[Image]) -> None:
        """Add the copies that only the record knows. They would stay, and be billed, after their original is gone."""
        recorded = copies.read(self.record, self.recipe)
        for image in going:
            for region, ami_id in recorded.of_version(image.version).items():
                if ami_id in self._missing or self._has_copy(image.version, ami_id):
                    continue
                cloud = self.record.cloud.in_region(region)
                if raw := lag.until(cloud, partial(amis.describe, cloud, ami_id)):
                    self._add_copy(image.version, RegionalAmi(region, raw))
                else:
                    self._missing.add(ami_id)

    def _look_in(self, cloud: aws.Cloud, only: Sequence[Image] | None) -> None:
        parameters = self._parameters.setdefault(cloud.region, Parameters(cloud))
        self.uses |= usage.uses(cloud, self.recipe, parameters)
        if cloud.region != self.record.cloud.region:
            self._look_for_copies(cloud, only)
        if only:
            self._look_for_offspring(cloud, only)

    def _look_for_copies(self, cloud: aws.Cloud, only: Sequence[Image] | None) -> None:
        wanted: dict[str, str | list[str]] = {
            f"tag:{tags.HOME}": self.record.cloud.region,
            f"tag:{tags.RECIPE}": self.recipe,
        }
        if only:
            wanted["name"] = [image.name for image in only]
        for raw in amis.own_amis(cloud, wanted):
            name = re.fullmatch(rf"{re.escape(self.recipe)}-({VERSION})", raw["Name"])
            source = tags.of(raw).get(tags.SOURCE)
            if not name or not source or raw["State"] == "deregistered":
                continue
            version = name[1]
            self.sources.setdefault(version, source)
            if self.sources[version] == source:
                self._add_copy(version, RegionalAmi(cloud.region, raw))

    def _look_for_offspring(self, cloud: aws.Cloud, images: Sequence[Image]) -> None:
        """Note the AMIs that anyone is making from these images, by a copy or from an instance."""
        ours = {self.sources[image.version] for image in images}
        ours |= {copy.ami_id for image in images for copy in self.copies[image.version] if copy.region == cloud.region}
        for raw in amis.own_amis(cloud, {"source-image-id": sorted(ours)}):
            is_published_copy = tags.of(raw).get(tags.SOURCE) == raw["SourceImageId"]
            if self._is_new(raw) or (raw["State"] == "pending" and not is_published_copy):
                self.uses[raw["SourceImageId"]] = Use(f"new image {raw['ImageId']}", cloud.region)

    def _add_copy(self, version: str, copy: RegionalAmi) -> None:
        self.copies[version] = [*(other for other in self.copies[version] if other.ami_id != copy.ami_id), copy]
        if self._is_new(copy.raw):
            self.uses[self.sources[version]] = Use(f"new image {copy.ami_id}", copy.region)

    def _has_copy(self, version: str, ami_id: str) -> bool:
        return any(copy.ami_id == ami_id for copy in self.copies[version])

    def _is_new(self, raw: Json) -> bool:
        """Whether an AMI was made after the prune began, so that somebody wants the image that it came from."""
        return "CreationDate" in raw and times.parse_instant(raw["CreationDate"]) >= self.since


def _uses_by_parameters(cloud: aws.Cloud) -> dict[str, Use]:
    return {image: Use(parameter, cloud.region) for image, parameter in Parameters(cloud).references()}
