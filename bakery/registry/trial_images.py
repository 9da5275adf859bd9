"""Trial images: the AMIs that a bisection bakes to try a mix of two images.

Nothing takes one for an image of its recipe, in any release. It is never `ready`, has no manifest, and neither its name
nor its tags are the recipe's. It has a lease of its own, so a sweep removes it once that has expired.
"""

import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.aws.lease import Lease
from bakery.core import times
from bakery.core.files import Json
from bakery.registry import admission
from bakery.registry.images import Image
from bakery.registry.manifest import RecipeFacts

LIFETIME = timedelta(hours=24)
# The policies let bakery remove only an AMI that has the tag `bakery:recipe`. No recipe's name has a colon.
_BEFORE_THE_RECIPE = "trial:"
_BEFORE_THE_SERIAL = "bakery.trial."


@dataclass(frozen=True)
class TrialMark:
    """What a trial image is known by."""

    bisection: str
    mix: str
    # A killed bake may have left an AMI of the same mix, and Packer refuses a name that is taken.
    serial: str = field(default_factory=lambda: secrets.token_hex(4))

    @property
    def version(self) -> str:
        return f"trial-{self.serial}"

    @property
    def name(self) -> str:
        """Without the recipe's name, which a launcher may filter by."""
        return _BEFORE_THE_SERIAL + self.serial

    def identity_tags(self, facts: RecipeFacts) -> dict[str, str]:
        marks = admission.identity_tags(facts)
        marks.pop(tags.PARENT, None)  # it would keep the parent from being pruned
        return marks | {
            tags.RECIPE: _BEFORE_THE_RECIPE + facts.recipe,
            tags.BISECTION: self.bisection,
            tags.MIX: self.mix,
        }


def is_name_of_one(name: str) -> bool:
    """Whether an AMI's name is a trial image's. Any other of ours ends in a version."""
    return bool(re.fullmatch(rf"{re.escape(_BEFORE_THE_SERIAL)}[0-9a-f]+", name))


def drop_tags(cloud: aws.Cloud, raw: Json, keys: Collection[str]) -> None:
    """Take the recipe's own tags, which the AMI has from its builder, off it. A launcher may choose images by them."""
    if keys:
        lag.retrying(cloud, lambda: cloud.ec2.delete_tags(Resources=[raw["ImageId"]], Tags=[{"Key": k} for k in keys]))


def keep(cloud: aws.Cloud, raw: Json) -> Image:
    """Give a boot-tested AMI a fresh lease, apart from that of its bake, whose leftovers must not last as long."""
    marks = Lease(cloud, times.now() + LIFETIME).tags | {tags.STATE: tags.TRIAL}
    admission.add_tags(cloud, raw, marks)
    return replace(_image(raw, cloud.region), raw=raw | {"Tags": tags.listed(tags.of(raw) | marks)})


def listed(cloud: aws.Cloud, bisection: str) -> list[Image]:
    """The bisection's trial images that passed their boot test, oldest first."""
    found = [raw for raw in _amis(cloud, bisection) if tags.of(raw).get(tags.STATE) == tags.TRIAL]
    images = [_image(raw, cloud.region) for raw in found if raw["State"] == "available"]
    return sorted(images, key=lambda image: image.created)


def find(cloud: aws.Cloud, mark: TrialMark) -> Image | None:
    """The image of this mix from earlier in the bisection, with its lease renewed. A sweep may have an expired one."""
    for image in listed(cloud, mark.bisection):
        if image.tags[tags.MIX] == mark.mix and times.parse_instant(image.tags[tags.EXPIRES]) > times.now():
            return keep(cloud, image.raw)
    return None


def remove(cloud: aws.Cloud, bisection: str, image: Image | None = None) -> None:
    """Remove one trial image of a bisection or all, unfinished ones too, with their snapshots. Safe to repeat."""
    if image:
        going = {image.ami_id: image.raw} if image.tags.get(tags.BISECTION) == bisection else {}
    else:
        going = {raw["ImageId"]: raw for _ in lag.looks(cloud) for raw in _amis(cloud, bisection)}
    for raw in going.values():
        amis.remove(cloud, raw)


def _amis(cloud: aws.Cloud, bisection: str) -> list[Json]:
    found = amis.own_amis(cloud, {f"tag:{tags.BISECTION}": bisection})
    # EC2 takes * and ? in a filter for wildcards.
    return [raw for raw in found if tags.of(raw)[tags.BISECTION] == bisection and raw["State"] != "deregistered"]


def _image(raw: Json, region: str) -> Image:
    marks = tags.of(raw)
    return Image(
        recipe=marks[tags.RECIPE].removeprefix(_BEFORE_THE_RECIPE),
        version=marks[tags.VERSION],
        name=raw["Name"],
        ami_id=raw["ImageId"],
        region=region,
        fingerprint=marks[tags.FINGERPRINT],
        ssh_user=marks[tags.SSH_USER],
        raw=raw,
    )
