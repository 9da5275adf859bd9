"""What one region shows: our AMIs, the channels that point at them, and the AMIs on its instances' disks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from bakery import aws
from bakery.audit.search.gaps import Gaps
from bakery.aws import amis, originals, tags
from bakery.registry import pointers, usage
from bakery.registry.images import Image

InstanceState = Literal["running", "stopped", "swapped out"]


@dataclass(frozen=True)
class Instance:
    """An instance with a disk from an AMI. A disk that is `swapped out` waits to be put back."""

    id: str
    region: str
    state: InstanceState
    ami_id: str
    image_name: str | None  # what its tags say, if bakery launched it


@dataclass(frozen=True)
class RegionView:
    """A part that could not be read is None."""

    region: str
    images: list[Image]
    channels: dict[tuple[str, str], str] | None  # AMI ids, by recipe and channel
    instances: list[Instance] | None


def images(cloud: aws.Cloud) -> list[Image]:
    """Our boot-tested AMIs. Disabled ones count, since their instances go on and they can be enabled again."""
    found = []
    for raw in amis.own_amis(cloud, {f"tag:{tags.STATE}": tags.READY}):
        as_if_enabled = raw | {"State": "available"} if raw["State"] == "disabled" else raw
        if image := Image.of(as_if_enabled, cloud.region):
            found.append(replace(image, raw=raw))
    return found


def view(cloud: aws.Cloud, its_images: list[Image], gaps: Gaps) -> RegionView:
    """Read the region's channels and instances."""
    channels = None
    with gaps.noting("The channels in {} are unknown.", cloud.region):
        channels = pointers.listed(cloud)
    instances = None
    with gaps.noting("The instances in {} are unknown, and so are removed images that they run.", cloud.region):
        instances = list(_instances(cloud))
    return RegionView(cloud.region, its_images, channels, instances)


def _instances(cloud: aws.Cloud) -> Iterator[Instance]:
    for raw in usage.instances(cloud):
        instance_id = raw["InstanceId"]
        marks = tags.of(raw)
        state: InstanceState = "running" if raw["State"]["Name"] in ("pending", "running") else "stopped"
        ami_id = originals.running_ami(raw)
        yield Instance(instance_id, cloud.region, state, ami_id, marks.get(tags.IMAGE))
        # Until a swap has finished, the instance may be on either image.
        if marks.get(tags.SWAPPING, ami_id) != ami_id:
            yield Instance(instance_id, cloud.region, state, marks[tags.SWAPPING], None)
        original = originals.waiting(raw)
        if original and original.ami_id != ami_id:
            yield Instance(instance_id, cloud.region, "swapped out", original.ami_id, original.image)
