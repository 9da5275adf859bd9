"""From any spelling of IMAGE to one image. Needs EC2 and SSM, and no S3."""

import re
import shlex
from contextlib import suppress
from datetime import timedelta

from bakery import aws
from bakery.aws import lag
from bakery.core import times
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.registry import admission, copies, images, ledger, pointers
from bakery.registry.images import VERSION, Image
from bakery.registry.record import Record, folder

_AMI_ID = r"ami-[0-9a-f]{8,17}"


def resolve(cloud: aws.Cloud, spelling: str, owner: str | None = None) -> Image:
    image = _resolve(cloud, spelling, owner)
    cloud.resolved.add(image.ami_id)
    return image


def _resolve(cloud: aws.Cloud, spelling: str, owner: str | None) -> Image:
    if owner and owner not in ("self", cloud.account):
        return _shared(cloud, spelling, owner)
    if re.fullmatch(_AMI_ID, spelling):
        return _by_id(cloud, spelling, spelling)
    recipe, label = split(spelling)
    if re.fullmatch(VERSION, label):
        if found := _by_version(cloud, recipe, label):
            return found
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
    return record, record.manifest(image.recipe, image.version).plain() | image.summary() | {"available": True}


def everywhere(cloud: aws.Cloud, image: Image) -> dict[str, str]:
    """That image's id in each region that has it."""
    regions = [region for region in pointers.regions(cloud, image.recipe) if region != image.region]
    found = {image.region: image.ami_id}
    for region in regions:
        copy = images.copy_of(cloud.in_region(region), image.recipe, image.version, image.home)
        if copy is None:
            with suppress(*aws.FAILURES):  # the record knows of a copy that is not listed yet, but S3 is optional
                copy = copies.find(Record(cloud.in_region(image.home)), image.recipe, image.version, region)
        if copy:
            found[region] = copy.ami_id
    return dict(sorted(found.items()))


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
        admission.shared_image(raw, cloud.region) for raw in cloud.pages("ec2", "describe_images", "Images", **options)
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


def _by_version(cloud: aws.Cloud, recipe: str, version: str) -> Image | None:
    def listed() -> Image | None:
        return next(iter(images.ready(cloud, recipe, name=f"{recipe}-{version}")), None)

    return listed() or lag.until(cloud, listed, expected=_was_just_baked(cloud, recipe, version))


def _was_just_baked(cloud: aws.Cloud, recipe: str, version: str) -> bool:
    """Whether the record says that a listing without this version is out of date."""
    if version < (times.now() - timedelta(days=1)).strftime("%Y%m%d"):
        return False
    with suppress(*aws.FAILURES):  # resolving needs no access to S3
        record = Record(cloud)
        if record.read(f"{folder(recipe, version)}/manifest.json"):
            return version not in ledger.read(record, recipe).condemned
    return False


def _must_exist(cloud: aws.Cloud, ami_id: str) -> bool:
    """Whether this command has seen it, or a channel points at it."""
    if ami_id in cloud.resolved:
        return True
    with suppress(aws.ClientError):
        return ami_id in pointers.listed(cloud).values()
    return False


def current_images(record: Record, recipe: str) -> list[Image]:
    """The recipe's ready images, oldest first, from listings that have caught up with its channels."""
    cloud, book = record.cloud, ledger.read(record, recipe)
    needed = {target.ami_id for channel in book.channels if (target := book.target(channel))}
    seen: dict[str, Image] = {}

    def has_caught_up() -> bool:
        seen.update({image.ami_id: image for image in images.ready(cloud, recipe)})
        return needed <= seen.keys()

    lag.until(cloud, has_caught_up)
    return sorted(seen.values(), key=lambda image: (images.order(image.version), image.created))


def recent_with_fingerprint(cloud: aws.Cloud, recipe: str, fingerprint: str) -> list[Image]:
    """The image that was just built from these inputs, for when a listing by fingerprint shows none."""
    with suppress(*aws.FAILURES):  # a plan can do without S3
        record = Record(cloud)
        latest = ledger.read(record, recipe).target("latest")
        if latest is None or times.now() - times.parse_instant(latest.when) > timedelta(minutes=15):
            return []
        if record.manifest(recipe, latest.version).plain()["fingerprint"] == fingerprint:
            image = lag.until(cloud, lambda: images.ready_by_id(cloud, latest.ami_id))
            return [image] if image else []
    return []


def _by_id(cloud: aws.Cloud, ami_id: str, subject: str) -> Image:
    def listed() -> Image | None:
        return images.ready_by_id(cloud, ami_id)

    if image := listed() or lag.until(cloud, listed, expected=_must_exist(cloud, ami_id)):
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
    """Shell lines for `eval`. NCLUSTER_IMAGE is not exported, because ncluster 0.1.91 would then fail at import."""
    lines = [
        f"export AMI={shlex.quote(image.ami_id)}",
        f"NCLUSTER_IMAGE={shlex.quote(image.name)}",
        f"export NCLUSTER_SSH_USERNAME={shlex.quote(image.ssh_user)}",
        f"export AMI_NAME={shlex.quote(image.name)}",
    ]
    return "\n".join(lines)
