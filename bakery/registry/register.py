"""Making a boot-tested AMI one of our images."""

import re
from collections.abc import Mapping

from bakery import aws, process, tags
from bakery.files import Json
from bakery.registry import images
from bakery.registry.images import Image
from bakery.registry.record import Record, folder

_NOT_YET = ("InvalidAMIID.NotFound", "InvalidAMIID.Unavailable", "InvalidSnapshot.NotFound")


def identity_tags(manifest: Json) -> dict[str, str]:
    keys = {tags.RECIPE: "recipe", tags.VERSION: "version", tags.FINGERPRINT: "fingerprint"}
    keys |= {tags.OS: "os", tags.SSH_USER: "ssh_user"}
    parent = {tags.PARENT: "{recipe}:{version}".format(**manifest["parents"][-1])} if manifest["parents"] else {}
    targets = manifest["resolved_recipe"]["targets"]
    target = {tags.TARGET: targets[0]} if targets else {}
    return {tag: manifest[key] for tag, key in keys.items()} | parent | target


def description(fingerprint: str, ssh_user: str) -> str:
    """What an account that the image is shared with can read, since it sees no tags."""
    return f"Baked and boot-tested by bakery. ssh_user={ssh_user} fingerprint={fingerprint}"


def shared_image(raw: Json, region: str) -> Image | None:
    """Another account's image, from its name and description."""
    name = re.fullmatch(rf"(.+)-({images.VERSION})", raw.get("Name", ""))
    words = re.fullmatch(description(r"(?P<fingerprint>\w+)", r"(?P<ssh_user>\S+)"), raw.get("Description", ""))
    if not (name and words and raw["State"] == "available"):
        return None
    return Image(name[1], name[2], name[0], raw["ImageId"], region, words["fingerprint"], words["ssh_user"], raw)


def require_imdsv2(cloud: aws.Cloud, ami_id: str) -> None:
    aws.retrying(lambda: cloud.ec2.modify_image_attribute(ImageId=ami_id, ImdsSupport={"Value": "v2.0"}), *_NOT_YET)


def add_tags(cloud: aws.Cloud, raw: Json, marks: Mapping[str, str]) -> None:
    """To the AMI and its snapshots."""
    resources = [raw["ImageId"], *images.snapshots_of(raw)]
    aws.retrying(lambda: cloud.ec2.create_tags(Resources=resources, Tags=tags.listed(marks)), *_NOT_YET)


def mark_ready(cloud: aws.Cloud, raw: Json) -> Image:
    """From here on the image resolves and is never swept."""
    cloud.ec2.create_tags(Resources=[raw["ImageId"]], Tags=tags.listed({tags.STATE: tags.READY}))
    resources = [raw["ImageId"], *images.snapshots_of(raw)]
    cloud.ec2.delete_tags(Resources=resources, Tags=[{"Key": key} for key in tags.TEMPORARY])

    def listed() -> Image | None:
        current = images.describe(cloud, raw["ImageId"])
        return Image.of(current, cloud.region) if current else None

    return process.wait_for(listed, f"{raw['ImageId']} to be listed as ready", 300)


def register(record: Record, raw: Json, manifest: Json, log: str, own_tags: Mapping[str, str]) -> Image:
    """The record comes first, so that no ready image lacks its manifest."""
    cloud, place = record.cloud, folder(manifest["recipe"], manifest["version"])
    record.put(f"{place}/build.log", log)
    record.write(f"{place}/manifest.json", manifest)
    words = description(manifest["fingerprint"], manifest["ssh_user"])
    cloud.ec2.modify_image_attribute(ImageId=raw["ImageId"], Description={"Value": words})
    add_tags(cloud, raw, {"Name": manifest["name"], **own_tags, **identity_tags(manifest), tags.BUCKET: record.bucket})
    return mark_ready(cloud, raw)
