"""From any spelling of IMAGE to one image. Needs EC2 and SSM, and no S3."""

import re
import shlex

from bakery import aws
from bakery.errors import BadInput, BakeryError, suggest
from bakery.files import Json
from bakery.registry import images, pointers, register
from bakery.registry.images import VERSION, Image
from bakery.registry.record import Record, folder

_AMI_ID = r"ami-[0-9a-f]{8,17}"


def resolve(cloud: aws.Cloud, spelling: str, owner: str | None = None) -> Image:
    if owner and owner not in ("self", cloud.account):
        return _shared(cloud, spelling, owner)
    if re.fullmatch(_AMI_ID, spelling):
        return _by_id(cloud, spelling, spelling)
    recipe, label = split(spelling)
    if re.fullmatch(VERSION, label):
        if found := images.ready(cloud, recipe, name=f"{recipe}-{label}"):
            return found[0]
    elif ami_id := pointers.value(cloud, pointers.parameter(recipe, label)):
        image = _by_id(cloud, ami_id, f"{recipe}:{label} points at {ami_id}, which")
        if image.recipe == recipe:
            return image
    raise not_found(cloud, recipe, label)


def at_home(cloud: aws.Cloud, spelling: str) -> tuple[Record, Image]:
    """The original and its record, even if a copy is named."""
    image = resolve(cloud, spelling)
    home = cloud.in_region(image.home)
    return Record(home), image if home is cloud else resolve(home, image.name)


def manifest(cloud: aws.Cloud, spelling: str) -> tuple[Record, Json]:
    """A manifest outlives its image, so a version that was pruned has one too."""
    try:
        image = resolve(cloud, spelling)
    except BadInput:
        raise
    except BakeryError:
        if kept := Record(cloud).read(f"{folder(*split(spelling))}/manifest.json"):
            return Record(cloud), kept | {"available": False}
        raise
    record = Record(cloud.in_region(image.home))
    return record, record.manifest(image.recipe, image.version) | image.summary() | {"available": True}


def everywhere(cloud: aws.Cloud, image: Image) -> dict[str, str]:
    """That image's id in each region that has it."""
    regions = [region for region in pointers.regions(cloud, image.recipe) if region != image.region]
    copies = (images.copy_of(cloud.in_region(region), image.recipe, image.version, image.home) for region in regions)
    return dict(sorted((found.region, found.ami_id) for found in (image, *copies) if found))


def _shared(cloud: aws.Cloud, spelling: str, owner: str) -> Image:
    """Another account shows neither its tags nor its channels: only names and descriptions."""
    if not re.fullmatch(r"[0-9]{12}", owner):
        raise BadInput(f"'{owner}' is not an account id.", "Give --owner 12 digits.")
    recipe, label = ("", "") if re.fullmatch(_AMI_ID, spelling) else split(spelling)
    if recipe and label != "latest" and not re.fullmatch(VERSION, label):
        raise BadInput(f"Another account's channel '{label}' cannot be read.", "Name a version, or no channel.")
    wanted = aws.filters({"name": f"{recipe}-*"} if recipe else {"image-id": spelling})
    options = {"Owners": [owner], "Filters": wanted, "IncludeDeprecated": label != "latest", "MaxResults": 1000}
    listed = (
        register.shared_image(raw, cloud.region) for raw in cloud.pages("ec2", "describe_images", "Images", **options)
    )
    found = sorted((i for i in listed if i and recipe in ("", i.recipe)), key=lambda i: images.order(i.version))
    if matches := [image for image in found if label in ("", "latest", image.version)]:
        return matches[-1]
    remedy = f"It shares: {', '.join(i.version for i in found)}." if found else "Ask it to `bakery publish --share`."
    raise BakeryError(f"{owner} shares no {spelling} with this account in {cloud.region}.", remedy)


def split(spelling: str) -> tuple[str, str]:
    """The recipe, and a version or channel."""
    found = re.fullmatch(rf"([\w.-]+)-({VERSION})|([\w.-]+)(?::([\w.-]+))?", spelling, re.ASCII)
    if not found:
        remedy = "Write RECIPE, RECIPE:CHANNEL, RECIPE:VERSION, an AMI name or an AMI id."
        raise BadInput(f"'{spelling}' does not name an image.", remedy)
    return found[1] or found[3], found[2] or found[4] or "latest"


def _by_id(cloud: aws.Cloud, ami_id: str, subject: str) -> Image:
    raw = images.describe(cloud, ami_id)
    if image := raw and Image.of(raw, cloud.region):
        return image
    cause = f"{subject} is not an available, boot-tested bakery image of this account in {cloud.region}."
    raise BakeryError(cause, "`bakery images` lists those that are.")


def not_found(cloud: aws.Cloud, recipe: str, label: str) -> BakeryError:
    place = f"{cloud.region}{' on the local cloud' if cloud.is_local else ''}"
    if versions := [image.version for image in images.ready(cloud, recipe)]:
        names = sorted(channel for _, channel in pointers.listed(cloud, recipe))
        exists = f"Channels: {', '.join(names) or 'none'}. Newest versions: {', '.join(versions[:-9:-1])}."
        return BakeryError(f"There is no {recipe}:{label} in {place}.", exists)
    others = {image.recipe for image in images.ready(cloud)}
    remedy = f"{suggest(recipe, others)} `bakery build {recipe}` bakes one.".strip()
    return BakeryError(f"There is no image of {recipe} in {place}.", remedy)


def launcher_variables(image: Image) -> str:
    values = {"AMI": image.ami_id, "NCLUSTER_IMAGE": image.name, "NCLUSTER_SSH_USERNAME": image.ssh_user}
    return "\n".join(f"export {name}={shlex.quote(value)}" for name, value in values.items())
