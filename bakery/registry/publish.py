"""Copying an image to other regions, and sharing it with named accounts. Each step can be run again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bakery import aws, process, progress, tags
from bakery.errors import BadInput, BakeryError
from bakery.files import Json
from bakery.registry import images, ledger, pointers, register
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.settings import REGION, Settings

_COPY_SECONDS = 12 * 3600
_ORGANIZATION = r"arn:aws[\w-]*:organizations::\d{12}:"
_GRANTEES = {
    "UserId": r"[0-9]{12}",
    "OrganizationArn": rf"{_ORGANIZATION}organization/o-\w+",
    "OrganizationalUnitArn": rf"{_ORGANIZATION}ou/o-\w+/ou-[\w-]+",
}
_OWN_KEY = "Set `kms_key` to a key of your own that they may use, and bake again."


@dataclass
class Published:
    image: Image
    shared_with: list[str]
    regions: dict[str, str] = field(default_factory=dict)  # AMI ids
    copied: list[str] = field(default_factory=list)  # by this run
    failed: dict[str, str] = field(default_factory=dict)

    def summary(self) -> Json:
        return self.image.summary() | {name: value for name, value in vars(self).items() if name != "image"}

    def require_success(self) -> None:
        if self.failed:
            details = "\n".join(f"{region}: {why}" for region, why in self.failed.items())
            remedy = "Run the same command again: it finishes the rest, and copies nothing twice."
            raise BakeryError(f"{self.image.name} is not published in {', '.join(self.failed)}.", remedy, details)


def grant(grantee: str) -> Json:
    """The only source of launch permissions, and it cannot spell `Group: all`."""
    for kind, pattern in _GRANTEES.items():
        if re.fullmatch(pattern, grantee):
            return {kind: grantee}
    remedy = "Give an account id of 12 digits, or the ARN of an organisation or unit. bakery makes no image public."
    raise BadInput(f"Cannot share with '{grantee}'.", remedy)


def key_for(settings: Settings, region: str) -> str | None:
    """A key belongs to one region, but an alias or a multi-region key may be in each."""
    key = settings.kms_key
    if region in settings.kms_keys or key is None:
        return settings.kms_keys.get(region)
    if "alias/" in key or "mrk-" in key:
        return re.sub(r"^(arn:[\w-]+:kms:)[\w-]+", rf"\g<1>{region}", key)
    raise BadInput(f"The KMS key {key} cannot encrypt a copy in {region}.", f"Add {region} to `kms_keys`.")


def publish(record: Record, image: Image, regions: Sequence[str], grantees: Sequence[str]) -> Published:
    """A region that fails does not stop the others; the result names it."""
    home, grants = record.cloud, [grant(grantee) for grantee in grantees]
    others = [region for region in dict.fromkeys(regions) if region != home.region]
    keys = _keys(home, others, sharing=bool(grants))
    result = Published(image, list(grantees), {home.region: image.ami_id})
    _share(home, image.ami_id, grants)

    def enlist(current: ledger.Ledger) -> None:
        ledger.refuse_condemned(current, image.recipe, image.version)
        current.regions = sorted({*current.regions, *others})

    # Before any copy exists, so that a prune always knows where to look.
    known = ledger.update(record, image.recipe, enlist)
    if grants:  # those who may use an image may use its earlier copies
        others += [r for r in known.regions if r not in others and _has_copy(home.in_region(r), image)]
    if others:
        pointers.announce_regions(home, image.recipe, known.regions)

    def advance(region: str) -> bool:
        cloud = home.in_region(region)
        try:
            if not (copy := _copy(cloud, image, keys.get(region), result)):
                return False
            _share(cloud, copy.ami_id, grants)
            pointers.announce_regions(cloud, image.recipe, [home.region, *known.regions])
            for channel in ledger.read(record, image.recipe).channels:
                pointers.settle(record, image.recipe, channel, region)
            result.regions[region] = copy.ami_id
        except aws.FAILURES as error:
            result.failed[region] = aws.explain(error).message
        return True

    def all_done() -> bool:
        others[:] = [region for region in others if not advance(region)]
        return not others

    with progress.step(f"Publish {image.name}"):
        process.wait_for(all_done, "the copies", _COPY_SECONDS, longest_pause=20)
    return result


def _keys(home: aws.Cloud, regions: list[str], sharing: bool) -> dict[str, str | None]:
    """All that can be refused before anything is copied."""
    if regions:
        enabled = [region["RegionName"] for region in home.ec2.describe_regions()["Regions"]]
        for region in regions:
            if not re.fullmatch(REGION, region) or region not in enabled:
                raise BadInput(f"'{region}' is not a region of this account.", "Correct it, or enable the region.")
    keys = {region: key_for(home.settings, region) for region in regions}
    if sharing and (bare := [region for region, key in keys.items() if key is None]):
        raise BadInput(f"A copy in {bare[0]} would have AWS's default key, and could not be shared.", _OWN_KEY)
    return keys


def _has_copy(cloud: aws.Cloud, image: Image) -> bool:
    return images.copy_of(cloud, image.recipe, image.version, image.region) is not None


def _share(cloud: aws.Cloud, ami_id: str, grants: list[Json]) -> None:
    if not grants:
        return
    try:
        cloud.ec2.modify_image_attribute(ImageId=ami_id, LaunchPermission={"Add": grants})
    except aws.ClientError as error:
        if "encrypted" not in str(error).lower():
            raise
        cause = f"{ami_id} is encrypted with AWS's default key, which no other account can use."
        raise BakeryError(cause, _OWN_KEY, str(error)) from error


def _copy(cloud: aws.Cloud, image: Image, key: str | None, result: Published) -> Image | None:
    """One step towards a ready copy. None while it is under way."""
    found = images.own_amis(cloud, {"name": image.name})
    if strangers := [raw for raw in found if tags.of(raw).get(tags.SOURCE) != image.ami_id]:
        raise BakeryError(f"{strangers[0]['ImageId']} has the name {image.name}, and is not a copy of this image.")
    failed = [raw for raw in found if raw["State"] not in ("pending", "available")]
    for raw in failed:
        images.remove(cloud, raw)
    if failed and cloud.region in result.copied:
        result.copied.remove(cloud.region)
        raise BakeryError(f"The copy failed: {failed[0].get('StateReason', {}).get('Message', 'no reason given')}.")
    if alive := [raw for raw in found if raw not in failed]:
        if alive[0]["State"] == "pending":
            return None
        if ready := Image.of(alive[0], cloud.region):
            return ready
        register.require_imdsv2(cloud, alive[0]["ImageId"])
        return register.mark_ready(cloud, alive[0])
    if cloud.region not in result.copied:
        with aws.tolerating("ResourceLimitExceeded"):  # too many copies are under way there; the next round tries again
            _start_copy(cloud, image, key)
            result.copied.append(cloud.region)
    return None


def _start_copy(cloud: aws.Cloud, image: Image, key: str | None) -> None:
    # A bake that was cut short may have left its run's tags, by which a sweep would take the copy.
    kept = {name: value for name, value in image.tags.items() if not name.startswith(("aws:", *tags.TEMPORARY))}
    marks = kept | {tags.STATE: tags.COPYING, tags.HOME: image.region, tags.SOURCE: image.ami_id}
    cloud.ec2.copy_image(
        SourceImageId=image.ami_id,
        SourceRegion=image.region,
        Name=image.name,
        Description=register.description(image.fingerprint, image.ssh_user),
        Encrypted=True,
        **({"KmsKeyId": key} if key else {}),
        TagSpecifications=tags.specifications(marks, "image", "snapshot"),
    )
