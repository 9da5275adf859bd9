"""Every image that a search covers, with its channels and instances, and the walk over their manifests.

A census takes this region and the regions to which its recipes are published. Its calls grow with the regions and the
recipes, and each image then costs one read.
"""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from bakery import aws
from bakery.audit.search import history, regions
from bakery.audit.search.gaps import Gaps
from bakery.audit.search.history import History
from bakery.audit.search.regions import Instance, RegionView
from bakery.aws import tags
from bakery.core import interrupts
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.registry import pointers
from bakery.registry.images import VERSION, Image, order
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record

_READS_AT_ONCE = 8  # boto3 keeps ten connections


@dataclass
class CountedImage:
    """One version of a recipe, in all regions."""

    recipe: str
    version: str
    record: Record
    amis: list[Image] = field(default_factory=list)  # none if it has been removed
    channels: set[str] = field(default_factory=set)
    instances: list[Instance] = field(default_factory=list)
    # These two are known once its manifest has been read.
    is_partial: bool = False
    has_unreadable_files: bool = False  # which its bake could not list

    @property
    def name(self) -> str:
        return f"{self.recipe}-{self.version}"

    @property
    def state(self) -> str:
        """That of its most usable AMI."""
        enabled = [ami for ami in self.amis if ami.raw["State"] == "available"]
        if not enabled:
            return "disabled" if self.amis else "removed"
        return "deprecated" if all(ami.deprecated for ami in enabled) else "available"

    def count(self, state: regions.InstanceState) -> int:
        return sum(instance.state == state for instance in self.instances)

    def summary(self) -> Json:
        return {
            "recipe": self.recipe,
            "version": self.version,
            "channels": sorted(self.channels),
            "state": self.state,
            "home": self.record.cloud.region,
            "amis": {ami.region: ami.ami_id for ami in self.amis},
            "instances": [{"id": each.id, "region": each.region, "state": each.state} for each in self.instances],
            "partial": self.is_partial or self.has_unreadable_files,
        }


@dataclass(frozen=True)
class Census:
    """The images by recipe, oldest first."""

    images: list[CountedImage]
    regions: list[str]  # those whose AMIs could be listed, this one first
    knows_channels: bool  # in every region
    knows_instances: bool
    gaps: Gaps
    searched: list[CountedImage] = field(default_factory=list)  # those whose manifests have been read

    def manifests(self) -> Iterator[tuple[CountedImage, Manifest]]:
        """Each image with its manifest, of which only a few are held at once. One that cannot be read is a gap."""
        waiting = iter(self.images)
        reading: deque[tuple[CountedImage, Future[Manifest]]] = deque()
        with interrupts.side_by_side(_READS_AT_ONCE) as start:
            while True:
                for image in islice(waiting, _READS_AT_ONCE - len(reading)):
                    reading.append((image, start(partial(image.record.manifest, image.recipe, image.version))))
                if not reading:
                    return
                image, answer = reading.popleft()
                try:
                    manifest = answer.result()
                except aws.FAILURES as error:
                    self.gaps.add("Not searched: {}.", image.name, error)
                    continue
                image.is_partial = manifest.packages.is_partial
                image.has_unreadable_files = bool(manifest.packages.unreadable)
                self.searched.append(image)
                yield image, manifest


def take(cloud: aws.Cloud, recipe: str | None = None) -> Census:
    """Count the images of all recipes, or of one. Only a failure to list this region's AMIs is an error."""
    return _Counter(cloud, recipe or None).run()


class _Counter:
    def __init__(self, cloud: aws.Cloud, only: str | None) -> None:
        self.cloud = cloud
        self.only = only
        self.gaps = Gaps()
        self.views: dict[str, RegionView] = {}
        self.has_unread_region = False
        self.histories: dict[tuple[str, str], History] = {}  # by region and bucket
        self.images: dict[tuple[str, str, str], CountedImage] = {}  # by home, recipe and version
        self.by_ami: dict[str, CountedImage] = {}

    def run(self) -> Census:
        self._history(self.cloud.region, None)
        here = self._visit(self.cloud, regions.images(self.cloud))
        for region in sorted(self._other_regions(here)):
            self._visit_other(region)
        self._complete_histories()
        views = self.views.values()
        for view in views:
            self._add_channels(view)
            self._add_instances(view)
        self._require_recipe(here)
        return Census(
            images=sorted(self.images.values(), key=lambda image: (image.recipe, order(image.version))),
            regions=list(self.views),
            knows_channels=not self.has_unread_region and all(view.channels is not None for view in views),
            knows_instances=not self.has_unread_region and all(view.instances is not None for view in views),
            gaps=self.gaps,
        )

    def _is_wanted(self, recipe: str) -> bool:
        return self.only in (None, recipe)

    def _history(self, region: str, bucket: str | None) -> History:
        record = Record(self.cloud.in_region(region), bucket)
        key = (region, record.bucket)
        if key not in self.histories:
            self.histories[key] = history.read(record, self.only, self.gaps)
        return self.histories[key]

    def _image(self, record: Record, recipe: str, version: str) -> CountedImage:
        # Two regions may each have baked a version of the same number.
        return self.images.setdefault((record.cloud.region, recipe, version), CountedImage(recipe, version, record))

    def _visit(self, cloud: aws.Cloud, amis: list[Image]) -> RegionView:
        for ami in amis:
            if self._is_wanted(ami.recipe):
                image = self._image(self._history(ami.home, ami.tags.get(tags.BUCKET)).record, ami.recipe, ami.version)
                image.amis.append(ami)
                self.by_ami[ami.ami_id] = image
        self.views[cloud.region] = regions.view(cloud, amis, self.gaps)
        return self.views[cloud.region]

    def _visit_other(self, region: str) -> None:
        cloud = self.cloud.in_region(region)
        try:
            amis = regions.images(cloud)
        except aws.FAILURES as error:
            self.gaps.add("The images, channels and instances in {} are unknown.", region, error)
            self.has_unread_region = True
            return
        self._visit(cloud, amis)

    def _other_regions(self, here: RegionView) -> set[str]:
        """By the record and by the parameters, since a caller may be able to read only one of them."""
        found = {home for home, _, _ in self.images}
        for past in self.histories.values():
            found |= past.regions
        recipes = {ami.recipe for ami in here.images} | {recipe for recipe, _ in here.channels or {}}
        for recipe in sorted(filter(self._is_wanted, recipes)):
            with self.gaps.noting("Copies of {} in other regions may be missing.", recipe):
                found.update(pointers.regions(self.cloud, recipe))
        return found - {here.region}

    def _complete_histories(self) -> None:
        """Look further only if an instance has an AMI that nothing else explains."""
        known = set(self.by_ami).union(*(past.amis for past in self.histories.values()))
        if all(instance.ami_id in known for view in self.views.values() for instance in view.instances or ()):
            return
        for (home, _), past in self.histories.items():
            listed = [(recipe, version) for region, recipe, version in self.images if region == home]
            history.complete(past, listed, self.gaps)

    def _with_ami(self, ami_id: str) -> CountedImage | None:
        """The image that has or had this AMI. A removed image joins the census by being asked for."""
        if ami_id in self.by_ami:
            return self.by_ami[ami_id]
        for past in self.histories.values():
            if ami_id in past.amis:
                return self._image(past.record, *past.amis[ami_id])
        return None

    def _by_tag(self, instance: Instance) -> CountedImage | None:
        """The image that a cluster's node names, as for a copy that the record has forgotten."""
        named = re.fullmatch(rf"(.+)-({VERSION})", instance.image_name or "")
        if not named or not self._is_wanted(named[1]):
            return None
        for past in self.histories.values():
            if (named[1], named[2]) in past.versions:
                return self._image(past.record, named[1], named[2])
        cause = f"{instance.id} in {instance.region} has a disk from it, but no record here has its manifest."
        remedy = "Search in the account and region that baked it, with the same `bucket` setting."
        self.gaps.add("Not searched: {}.", named[0], BakeryError(cause, remedy))
        return None

    def _add_channels(self, view: RegionView) -> None:
        for (_, channel), ami_id in (view.channels or {}).items():
            if image := self._with_ami(ami_id):
                image.channels.add(channel)

    def _add_instances(self, view: RegionView) -> None:
        for instance in view.instances or ():
            image = self._with_ami(instance.ami_id)
            if image is None:
                image = self._by_tag(instance)
            if image:
                image.instances.append(instance)

    def _require_recipe(self, here: RegionView) -> None:
        """A misspelt recipe must not pass for one without the package."""
        has_past = any(past.versions for past in self.histories.values())
        if self.only is None or self.images or has_past or self.gaps:
            return
        remedy = suggest(self.only, {ami.recipe for ami in here.images}) or "Check the region."
        raise BadInput(f"'{self.only}' has no image in {here.region}.", remedy)
