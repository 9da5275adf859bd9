"""Copying an image to other regions, and sharing it with named accounts. Each step can be run again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bakery import aws
from bakery.aws import lag
from bakery.core import progress, waiting
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.core.settings import REGION, Settings
from bakery.registry import copies, ledger, pointers
from bakery.registry.copier import Copier
from bakery.registry.images import Image
from bakery.registry.record import Record

_COPY_SECONDS = 12 * 3600
_ORGANIZATION = r"arn:aws[\w-]*:organizations::\d{12}:"
_GRANTEES = {
    "UserId": r"[0-9]{12}",
    "OrganizationArn": rf"{_ORGANIZATION}organization/o-\w+",
    "OrganizationalUnitArn": rf"{_ORGANIZATION}ou/o-\w+/ou-[\w-]+",
}
_OWN_KEY = "Set `kms_key` to a key of your own that they may use, and bake again."


@dataclass
class Publication:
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


def publish(record: Record, image: Image, regions: Sequence[str], grantees: Sequence[str]) -> Publication:
    """A region that fails does not stop the others; the result names it."""
    home, grants = record.cloud, [grant(grantee) for grantee in grantees]
    others = [region for region in dict.fromkeys(regions) if region != home.region]
    keys = _keys(home, others, sharing=bool(grants))
    result = Publication(image, list(grantees), {home.region: image.ami_id})
    _share(home, image.ami_id, grants)

    def enlist(current: ledger.Ledger) -> None:
        ledger.refuse_condemned(current, image.recipe, image.version)
        current.regions = sorted({*current.regions, *others})

    # Before any copy exists, so that a prune always knows where to look.
    known = ledger.update(record, image.recipe, enlist)
    if grants:  # those who may use an image may use its earlier copies
        unnamed = [region for region in known.regions if region not in others]
        others += [region for region in unnamed if copies.find(record, image.recipe, image.version, region)]
    if others:
        pointers.announce_regions(home, image.recipe, known.regions)

    copiers = {region: Copier(record, image, region, keys.get(region)) for region in others}

    def advance(region: str) -> bool:
        cloud = home.in_region(region)
        try:
            if not (copy := copiers[region].advance()):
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
        waiting.wait_for(all_done, "the copies", _COPY_SECONDS, longest_pause=20)
    result.copied = [region for region, copier in copiers.items() if copier.has_copied]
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


def _share(cloud: aws.Cloud, ami_id: str, grants: list[Json]) -> None:
    if not grants:
        return
    try:
        lag.retrying(cloud, lambda: cloud.ec2.modify_image_attribute(ImageId=ami_id, LaunchPermission={"Add": grants}))
    except aws.ClientError as error:
        if "encrypted" not in str(error).lower():
            raise
        cause = f"{ami_id} is encrypted with AWS's default key, which no other account can use."
        raise BakeryError(cause, _OWN_KEY, str(error)) from error
