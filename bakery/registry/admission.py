"""Admitting a boot-tested AMI to the registry: its tags, its description and its manifest."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core import waiting
from bakery.core.files import Json
from bakery.registry import listing
from bakery.registry.images import VERSION, Image
from bakery.registry.record import Record, log_key, manifest_key

if TYPE_CHECKING:
    from bakery.registry.manifest import Manifest, RecipeFacts

_IMAGE_NAME = rf"(?P<recipe>.+)-(?P<version>{VERSION})"


def identity_tags(facts: RecipeFacts) -> dict[str, str]:
    """The tags by which an image is found, and launched without reading its manifest."""
    marks = {
        tags.RECIPE: facts.recipe,
        tags.VERSION: facts.version,
        tags.FINGERPRINT: facts.fingerprint,
        tags.OS: facts.os,
        tags.SSH_USER: facts.ssh_user,
    }
    if facts.resumed:
        marks[tags.RESUMED] = "true"
    if facts.parent:
        marks[tags.PARENT] = f"{facts.parent.recipe}:{facts.parent.version}"
    if facts.resolved_recipe.targets:
        marks[tags.TARGET] = facts.resolved_recipe.targets[0]
    return marks


def description(fingerprint: str, ssh_user: str) -> str:
    """The AMI's description. An account that the image is shared with can read it, but sees no tags."""
    return f"Baked and boot-tested by bakery. ssh_user={ssh_user} fingerprint={fingerprint}"


def shared_image(raw: Json, region: str) -> Image | None:
    """Another account's image, from its name and description. None if it is not an available image of bakery's."""
    name = re.fullmatch(_IMAGE_NAME, raw.get("Name", ""))
    words = re.fullmatch(description(r"(?P<fingerprint>\w+)", r"(?P<ssh_user>\S+)"), raw.get("Description", ""))
    if not (name and words and raw["State"] == "available"):
        return None
    return Image(
        recipe=name["recipe"],
        version=name["version"],
        name=raw["Name"],
        ami_id=raw["ImageId"],
        region=region,
        fingerprint=words["fingerprint"],
        ssh_user=words["ssh_user"],
        raw=raw,
    )


def require_imdsv2(cloud: aws.Cloud, ami_id: str) -> None:
    """Make instances of this AMI require a token for their metadata."""
    lag.retrying(cloud, lambda: cloud.ec2.modify_image_attribute(ImageId=ami_id, ImdsSupport={"Value": "v2.0"}))


def add_tags(cloud: aws.Cloud, raw: Json, marks: Mapping[str, str]) -> None:
    """Tag the AMI and its snapshots."""
    resources = [raw["ImageId"], *amis.snapshots_of(raw)]
    lag.retrying(cloud, lambda: cloud.ec2.create_tags(Resources=resources, Tags=tags.listed(marks)))


def tag_ready(cloud: aws.Cloud, raw: Json) -> None:
    """Tag the AMI as ready, after which it resolves, and take off the tags by which a sweep would remove it."""
    ready = tags.listed({tags.STATE: tags.READY})
    lag.retrying(cloud, lambda: cloud.ec2.create_tags(Resources=[raw["ImageId"]], Tags=ready))
    resources = [raw["ImageId"], *amis.snapshots_of(raw)]
    lag.retrying(
        cloud, lambda: cloud.ec2.delete_tags(Resources=resources, Tags=[{"Key": key} for key in tags.TEMPORARY])
    )


def make_ready(cloud: aws.Cloud, raw: Json) -> Image:
    """Tag the AMI as ready, and wait until a listing shows that."""
    tag_ready(cloud, raw)
    ami_id = raw["ImageId"]
    return waiting.wait_for(lambda: listing.by_id(cloud, ami_id), f"{ami_id} to be listed as ready", 300)


def admit(record: Record, raw: Json, manifest: Manifest, log: str, own_tags: Mapping[str, str]) -> Image:
    """Make the AMI one of our images. Once its manifest is written no clean-up takes it, and only `ready` is left."""
    cloud = record.cloud
    words = description(manifest.fingerprint, manifest.ssh_user)
    lag.retrying(cloud, lambda: cloud.ec2.modify_image_attribute(ImageId=raw["ImageId"], Description={"Value": words}))
    add_tags(cloud, raw, {"Name": manifest.name, **own_tags, **identity_tags(manifest), tags.BUCKET: record.bucket})
    record.put(log_key(manifest.recipe, manifest.version), log)
    record.write(manifest_key(manifest.recipe, manifest.version), manifest.plain())
    return make_ready(cloud, raw)


def is_recorded(cloud: aws.Cloud, raw: Json) -> bool:
    """Whether this AMI, or the bake that made this snapshot, has a manifest. Unlike EC2's listings, S3 never lags."""
    from bakery.registry.manifest import ManifestStub  # `resolve` imports this module, and reads no manifest

    name = _image_name(raw)
    if name is None:
        return False
    record = Record(cloud, tags.of(raw).get(tags.BUCKET))
    stub = record.load(manifest_key(name["recipe"], name["version"]), ManifestStub)
    if stub is None:
        return False
    is_snapshot = "ImageId" not in raw
    return is_snapshot or raw["ImageId"] == stub.ami_id


def _image_name(raw: Json) -> re.Match[str] | None:
    """The name of the image that an AMI or a snapshot belongs to. A snapshot has it only in its tags."""
    marks = tags.of(raw)
    for name in (raw.get("Name", ""), f"{marks.get(tags.RECIPE)}-{marks.get(tags.VERSION)}", marks.get("Name", "")):
        if found := re.fullmatch(_IMAGE_NAME, name):
            return found
    return None
