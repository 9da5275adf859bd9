"""Bringing the tags of a reused image up to date with its recipe, since tags are not in the fingerprint."""

from collections.abc import Collection, Mapping

from bakery.aws import amis, lag, tags
from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import admission
from bakery.registry.images import Image
from bakery.registry.record import Record, folder


def add(record: Record, image: Image, wanted: Mapping[str, str]) -> None:
    """Give the image these tags. The record notes new keys, so that they can be told from other people's."""
    if all(image.tags.get(key) == value for key, value in wanted.items()):
        return
    if new_keys := wanted.keys() - image.tags.keys():

        def note(stored: Json | None) -> Json:
            return (stored or {}) | {"keys": sorted({*_noted_keys(stored), *new_keys})}

        record.update(_key(image), note)
    admission.add_tags(record.cloud, image.raw, wanted)


def match(
    record: Record, image: Image, own_tags: Mapping[str, str], first_target: str | None, inherited: Collection[str] = ()
) -> None:
    """Set the recipe's tags and default instance type, and remove the tags that it had once and has no more.

    `inherited` are the keys that it has from its base. Those that are not in `own_tags` must make room.
    """
    wanted = dict(own_tags)
    if first_target:
        wanted[tags.TARGET] = first_target
    crowded_out = [key for key in inherited if key in image.tags and key not in wanted]
    dropped = sorted({*_dropped(record, image, wanted), *crowded_out})
    if "Name" in dropped:
        dropped.remove("Name")
        wanted["Name"] = image.name
    if dropped:  # first, since the image may have all the tags that EC2 allows
        cloud = record.cloud
        resources = [image.ami_id, *amis.snapshots_of(image.raw)]
        lag.retrying(cloud, lambda: cloud.ec2.delete_tags(Resources=resources, Tags=[{"Key": key} for key in dropped]))
    add(record, image, wanted)


def _dropped(record: Record, image: Image, wanted: Mapping[str, str]) -> list[str]:
    """The keys on the image that came from its recipe, and are not wanted now."""
    others = {key for key in image.tags if key not in wanted and not key.startswith((tags.PREFIX, "aws:"))}
    if image.tags.get("Name") == image.name:
        others.discard("Name")
    if not others:  # the usual case, which reads nothing
        return []
    try:
        at_bake = record.manifest(image.recipe, image.version).resolved_recipe.plain().get("tags", {})
        return sorted(others & {*at_bake, *_noted_keys(record.read(_key(image)))})
    except BakeryError as error:
        progress.warn(f"{image.name} keeps any tag that its recipe has dropped. {error.message}")
        return []


def _key(image: Image) -> str:
    return f"{folder(image.recipe, image.version)}/tags.json"


def _noted_keys(stored: Json | None) -> list[str]:
    keys = stored.get("keys") if stored else None
    return list(map(str, keys)) if isinstance(keys, list) else []
