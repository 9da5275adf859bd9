"""From any spelling of IMAGE to one image. Needs EC2 and SSM, and no S3."""

import re
import shlex

from bakery import aws
from bakery.errors import BadInput, BakeryError, suggest
from bakery.registry import channels, images
from bakery.registry.images import VERSION, Image


def resolve(cloud: aws.Cloud, spelling: str) -> Image:
    if re.fullmatch(r"ami-[0-9a-f]{8,17}", spelling):
        return _by_id(cloud, spelling, spelling)
    recipe, label = split(spelling)
    if re.fullmatch(VERSION, label):
        if found := images.ready(cloud, recipe, name=f"{recipe}-{label}"):
            return found[0]
    elif ami_id := channels.pointer(cloud, recipe, label):
        image = _by_id(cloud, ami_id, f"{recipe}:{label} points at {ami_id}, which")
        if image.recipe == recipe:
            return image
    raise _not_found(cloud, recipe, label)


def split(spelling: str) -> tuple[str, str]:
    """The recipe, and a version or channel."""
    found = re.fullmatch(rf"([\w.-]+)-({VERSION})|([\w.-]+)(?::([\w.-]+))?", spelling, re.ASCII)
    if not found:
        remedy = "Write RECIPE, RECIPE:CHANNEL, RECIPE:VERSION, an AMI name or an AMI id."
        raise BadInput(f"'{spelling}' does not name an image.", remedy)
    return found[1] or found[3], found[2] or found[4] or channels.LATEST


def _by_id(cloud: aws.Cloud, ami_id: str, subject: str) -> Image:
    raw = images.describe(cloud, ami_id)
    if image := raw and Image.of(raw, cloud.region):
        return image
    cause = f"{subject} is not an available, boot-tested bakery image of this account in {cloud.region}."
    raise BakeryError(cause, "`bakery images` lists those that are.")


def _not_found(cloud: aws.Cloud, recipe: str, label: str) -> BakeryError:
    place = f"{cloud.region}{' on the local cloud' if cloud.is_local else ''}"
    if versions := [image.version for image in images.ready(cloud, recipe)]:
        names = sorted(channel for _, channel in channels.pointers(cloud, recipe))
        exists = f"Channels: {', '.join(names) or 'none'}. Newest versions: {', '.join(versions[:-9:-1])}."
        return BakeryError(f"There is no {recipe}:{label} in {place}.", exists)
    others = {image.recipe for image in images.ready(cloud)}
    remedy = f"{suggest(recipe, others)} `bakery build {recipe}` bakes one.".strip()
    return BakeryError(f"There is no image of {recipe} in {place}.", remedy)


def launcher_variables(image: Image) -> str:
    values = {"AMI": image.ami_id, "NCLUSTER_IMAGE": image.name, "NCLUSTER_SSH_USERNAME": image.ssh_user}
    return "\n".join(f"export {name}={shlex.quote(value)}" for name, value in values.items())
