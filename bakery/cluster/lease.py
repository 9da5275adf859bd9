"""Temporary resources: tagged when they are made, and found again by that tag to be removed."""

import re
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from bakery import aws, files, process, progress, tags, times
from bakery.files import Json
from bakery.registry import images
from bakery.settings import Settings

LIVE = ["pending", "running", "stopping", "stopped", "shutting-down"]
_IN_USE = ("DependencyViolation", "InUse")


@dataclass(frozen=True)
class Lease:
    cloud: aws.Cloud
    expires: datetime
    id: str = field(default_factory=lambda: secrets.token_hex(6))

    @property
    def tags(self) -> dict[str, str]:
        return {tags.RUN: self.cloud.settings.run_id, tags.EXPIRES: times.iso(self.expires), tags.LEASE: self.id}

    @property
    def folder(self) -> Path:
        return folder(self.cloud.settings, self.id)

    def key_pair(self, purpose: str, private_file: Path) -> str:
        """A new key pair, whose private half never leaves this machine."""
        name = f"bakery-{self.id}-{purpose}"
        import_key(self.cloud, name, new_key(private_file), self.tags)
        return name

    def leftovers(self) -> list["Leftover"]:
        return find(self.cloud, {f"tag:{tags.LEASE}": self.id})

    def end_instances(self) -> None:
        """The one step that stops the bill, for when there may be no time for the rest."""
        _terminate(self.cloud, [raw["InstanceId"] for raw in instances(self.cloud, {f"tag:{tags.LEASE}": self.id})])

    def release(self) -> None:
        self.end_instances()
        remove(self.cloud, self.leftovers)
        shutil.rmtree(self.folder, ignore_errors=True)

    def try_release(self) -> bool:
        """Clean up without hiding the error that led here. Says whether it could."""
        try:
            with process.shielded(), progress.step("Clean up"):
                self.release()
        except aws.FAILURES as error:
            progress.warn(
                f"Could not clean up: {aws.explain(error).message} Instances end themselves at "
                f"{times.iso(self.expires)}; `bakery sweep --run {self.cloud.settings.run_id} --yes` removes all now."
            )
            return False
        return True


def folder(settings: Settings, lease_id: str) -> Path:
    """For keys, when a lease's instances outlive the command."""
    return settings.home / "leases" / re.sub(r"\W", "_", lease_id or "none")


def new_key(private_file: Path) -> bytes:
    """Write a private key, and give its public half."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    files.write_atomic(private_file, private, 0o600)
    return key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)


def import_key(cloud: aws.Cloud, name: str, public: bytes, marks: dict[str, str]) -> None:
    with aws.tolerating("InvalidKeyPair.Duplicate"):  # our own, if the first reply was lost
        cloud.ec2.import_key_pair(
            KeyName=name, PublicKeyMaterial=public, TagSpecifications=tags.specifications(marks, "key-pair")
        )


@dataclass(frozen=True)
class Leftover:
    kind: str
    id: str
    raw: Json = field(compare=False, repr=False)

    @property
    def tags(self) -> dict[str, str]:
        return tags.of(self.raw)

    @property
    def resource_id(self) -> str:
        """For tagging; `id` is a name for the kinds that are deleted by name."""
        return str(self.raw.get("KeyPairId") or self.raw.get("GroupId") or self.id)


def instances(cloud: aws.Cloud, wanted: dict[str, Any]) -> list[Json]:
    """Those that are not terminated."""
    marks = aws.filters({"instance-state-name": LIVE, **wanted})
    reservations = cloud.pages("ec2", "describe_instances", "Reservations", Filters=marks, MaxResults=1000)
    return [instance for reservation in reservations for instance in reservation["Instances"]]


def find(cloud: aws.Cloud, wanted: dict[str, Any]) -> list[Leftover]:
    """What carries these tags, in an order in which it can be removed."""
    ec2, marks = cloud.ec2, aws.filters(wanted)
    # Packer copies the builder's tags onto the image, so they alone do not make an image temporary.
    unfinished = [raw for raw in images.own_amis(cloud, wanted) if tags.of(raw).get(tags.STATE) != tags.READY]
    listings = (
        ("instance", "InstanceId", instances(cloud, wanted)),
        ("image", "ImageId", unfinished),
        ("snapshot", "SnapshotId", _orphans(cloud, marks)),
        ("address", "AllocationId", ec2.describe_addresses(Filters=marks)["Addresses"]),
        ("placement group", "GroupName", ec2.describe_placement_groups(Filters=marks)["PlacementGroups"]),
        ("key pair", "KeyName", ec2.describe_key_pairs(Filters=marks)["KeyPairs"]),
        (
            "launch template",
            "LaunchTemplateId",
            cloud.pages("ec2", "describe_launch_templates", "LaunchTemplates", Filters=marks),
        ),
        ("security group", "GroupId", cloud.pages("ec2", "describe_security_groups", "SecurityGroups", Filters=marks)),
    )
    return [
        Leftover(kind, raw[key], raw)
        for kind, key, listing in listings
        for raw in listing
        if raw.get("State") != "deleted"
    ]


def _orphans(cloud: aws.Cloud, marks: list[Json]) -> list[Json]:
    """Snapshots that no image uses, as when one was deregistered while it was being made."""
    found = list(cloud.pages("ec2", "describe_snapshots", "Snapshots", OwnerIds=["self"], Filters=marks))
    return [raw for raw in found if not images.own_amis(cloud, {"block-device-mapping.snapshot-id": raw["SnapshotId"]})]


def _terminate(cloud: aws.Cloud, ids: list[str]) -> None:
    if ids:
        aws.retrying(lambda: cloud.ec2.terminate_instances(InstanceIds=ids), "InvalidInstanceID.NotFound")


def _delete(cloud: aws.Cloud, leftover: Leftover) -> None:
    ec2, id = cloud.ec2, leftover.id
    deleters: dict[str, Callable[[], object]] = {
        "image": lambda: images.remove(cloud, leftover.raw),
        "snapshot": lambda: ec2.delete_snapshot(SnapshotId=id),
        # AWS refuses one that is attached with AuthFailure; its instance's end detaches it.
        "address": lambda: "AssociationId" in leftover.raw or ec2.release_address(AllocationId=id),
        "placement group": lambda: leftover.raw["State"] != "available" or ec2.delete_placement_group(GroupName=id),
        "key pair": lambda: ec2.delete_key_pair(KeyName=id),
        "launch template": lambda: ec2.delete_launch_template(LaunchTemplateId=id),
        "security group": lambda: ec2.delete_security_group(GroupId=id),
    }
    with aws.tolerating("NotFound", "Unknown", *_IN_USE):
        deleters[leftover.kind]()


def remove(cloud: aws.Cloud, listing: Callable[[], list[Leftover]], timeout: float = 1200) -> None:
    """Remove until the listing is empty. Listing again also catches what EC2 did not show at first."""

    def gone() -> bool:
        found = listing()
        machines = [item for item in found if item.kind == "instance"]
        _terminate(cloud, [item.id for item in machines if item.raw["State"]["Name"] != "shutting-down"])
        for item in found:
            if item.kind != "instance":
                _delete(cloud, item)
        # EC2 takes the deletion of a snapshot under way, but lists it until it is complete, hours later.
        return all(item.kind == "snapshot" and item.raw["State"] == "pending" for item in found)

    process.wait_for(gone, "temporary resources to go", timeout)
