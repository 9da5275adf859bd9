"""Making a boot-tested AMI one of our images."""

import re
from collections.abc import Mapping

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core import waiting
from bakery.core.files import Json
from bakery.registry import images
from bakery.registry.images import Image
from bakery.registry.record import Record, folder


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
    lag.retrying(cloud, lambda: cloud.ec2.modify_image_attribute(ImageId=ami_id, ImdsSupport={"Value": "v2.0"}))


def add_tags(cloud: aws.Cloud, raw: Json, marks: Mapping[str, str]) -> None:
    """To the AMI and its snapshots."""
    resources = [raw["ImageId"], *amis.snapshots_of(raw)]
    lag.retrying(cloud, lambda: cloud.ec2.create_tags(Resources=resources, Tags=tags.listed(marks)))


def tag_ready(cloud: aws.Cloud, raw: Json) -> None:
    """From here on the image resolves."""
    ec2, resources = cloud.ec2, [raw["ImageId"], *amis.snapshots_of(raw)]
    lag.retrying(cloud, lambda: ec2.create_tags(Resources=[raw["ImageId"]], Tags=tags.listed({tags.STATE: tags.READY})))
    lag.retrying(cloud, lambda: ec2.delete_tags(Resources=resources, Tags=[{"Key": key} for key in tags.TEMPORARY]))


def mark_ready(cloud: aws.Cloud, raw: Json) -> Image:
    tag_ready(cloud, raw)
    ami_id = raw["ImageId"]
    return waiting.wait_for(lambda: images.ready_by_id(cloud, ami_id), f"{ami_id} to be listed as ready", 300)


def register(record: Record, raw: Json, manifest: Json, log: str, own_tags: Mapping[str, str]) -> Image:
    """Writing the manifest is what registers the image: no clean-up takes it after that, and only `ready` is left."""
    cloud, place = record.cloud, folder(manifest["recipe"], manifest["version"])
    words = description(manifest["fingerprint"], manifest["ssh_user"])
    lag.retrying(cloud, lambda: cloud.ec2.modify_image_attribute(ImageId=raw["ImageId"], Description={"Value": words}))
    add_tags(cloud, raw, {"Name": manifest["name"], **own_tags, **identity_tags(manifest), tags.BUCKET: record.bucket})
    record.put(f"{place}/build.log", log)
    record.write(f"{place}/manifest.json", manifest)
    return mark_ready(cloud, raw)


def is_recorded(cloud: aws.Cloud, raw: Json) -> bool:
    """Whether this AMI, or the bake that made this snapshot, has a manifest. Unlike EC2's listings, S3 never lags."""
    marks = tags.of(raw)
    names = (raw.get("Name", ""), f"{marks.get(tags.RECIPE)}-{marks.get(tags.VERSION)}", marks.get("Name", ""))
    name = next(filter(None, (re.fullmatch(rf"(.+)-({images.VERSION})", name) for name in names)), None)
    if name is None:
        return False
    manifest = Record(cloud, marks.get(tags.BUCKET)).read(f"{folder(name[1], name[2])}/manifest.json")
    return manifest is not None and raw.get("ImageId") in (None, manifest["ami_id"])
