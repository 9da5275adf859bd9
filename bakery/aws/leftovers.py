"""Finding temporary resources by their tags."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bakery import aws
from bakery.aws import amis, instances, tags
from bakery.core import progress
from bakery.core.files import Json

KINDS = (
    "instance",
    "image",
    "snapshot",
    "volume",
    "address",
    "placement group",
    "key pair",
    "launch template",
    "security group",
)

# Says whether an AMI or a snapshot belongs to a registered image. Only the registry can tell.
IsRegistered = Callable[[aws.Cloud, Json], bool]


def assume_registered(cloud: aws.Cloud, raw: Json) -> bool:
    """The safe answer for a caller that makes no images: none is ever removed."""
    return True


@dataclass(frozen=True)
class Leftover:
    """One temporary resource, such as an instance or a security group."""

    kind: str
    id: str
    raw: Json = field(default_factory=dict, compare=False, repr=False)  # empty unless it comes from a listing

    @property
    def tags(self) -> dict[str, str]:
        return tags.of(self.raw)

    @property
    def resource_id(self) -> str:
        """The id by which it is tagged. `id` is a name for the kinds that are deleted by name."""
        return str(self.raw.get("KeyPairId") or self.raw.get("GroupId") or self.id)


def find(cloud: aws.Cloud, wanted: dict[str, Any], is_registered: IsRegistered = assume_registered) -> list[Leftover]:
    """What carries these tags, in an order in which it can be removed. Never a registered image or its snapshots."""
    ec2 = cloud.ec2
    marks = aws.filters(wanted)
    unfinished = [raw for raw in unready_images(cloud, wanted) if not _may_be_registered(cloud, raw, is_registered)]
    found = _leftovers("instance", "InstanceId", instances.matching(cloud, wanted))
    found += _leftovers("image", "ImageId", unfinished)
    found += _leftovers("snapshot", "SnapshotId", _orphans(cloud, wanted, is_registered))
    found += _leftovers("volume", "VolumeId", _swapped_volumes(cloud, wanted))
    found += _leftovers("address", "AllocationId", ec2.describe_addresses(Filters=marks)["Addresses"])
    found += _leftovers("placement group", "GroupName", ec2.describe_placement_groups(Filters=marks)["PlacementGroups"])
    found += _leftovers("key pair", "KeyName", ec2.describe_key_pairs(Filters=marks)["KeyPairs"])
    templates = cloud.pages("ec2", "describe_launch_templates", "LaunchTemplates", Filters=marks)
    found += _leftovers("launch template", "LaunchTemplateId", templates)
    groups = cloud.pages("ec2", "describe_security_groups", "SecurityGroups", Filters=marks)
    found += _leftovers("security group", "GroupId", groups)
    return found


def _leftovers(kind: str, id_key: str, listing: Iterable[Mapping[str, Any]]) -> list[Leftover]:
    going = ("deleting", "deleted", "deregistered")
    return [Leftover(kind, raw[id_key], dict(raw)) for raw in listing if raw.get("State") not in going]


def _swapped_volumes(cloud: aws.Cloud, wanted: dict[str, Any]) -> list[Json]:
    """The volumes that swaps have made or kept. Any other goes with its instance, unless somebody chose to save it."""
    marks = aws.filters({**wanted, f"tag:{tags.ROLE}": tags.SWAPPED})
    # The first release's launch policy denies this call, and a swap too.
    with aws.tolerating(*aws.DENIED):
        return list(cloud.pages("ec2", "describe_volumes", "Volumes", Filters=marks))
    return []


def unready_images(cloud: aws.Cloud, wanted: dict[str, Any]) -> list[Json]:
    """The AMIs with these tags that are not ready.

    Packer copies the builder's tags onto the image, so they alone do not make an image temporary.
    """
    return [raw for raw in amis.own_amis(cloud, wanted) if tags.of(raw).get(tags.STATE) != tags.READY]


def _may_be_registered(cloud: aws.Cloud, raw: Json, is_registered: IsRegistered) -> bool:
    """Ask the registry, since a listing may still show the tags from before the registration."""
    try:
        return is_registered(cloud, raw)
    except aws.FAILURES as error:
        resource_id = raw.get("ImageId") or raw["SnapshotId"]
        progress.warn(f"{resource_id} stays, since it may belong to a registered image. {aws.explain(error).message}")
        return True


def _orphans(cloud: aws.Cloud, wanted: dict[str, Any], is_registered: IsRegistered) -> list[Json]:
    """Snapshots that no image uses, as when one was deregistered while it was being made."""
    orphans = []
    for raw in cloud.pages("ec2", "describe_snapshots", "Snapshots", OwnerIds=["self"], Filters=aws.filters(wanted)):
        users = amis.own_amis(cloud, {"block-device-mapping.snapshot-id": raw["SnapshotId"]})
        if not users and not _may_be_registered(cloud, raw, is_registered):
            orphans.append(raw)
    return orphans
