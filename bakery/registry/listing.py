"""Our images among the account's AMIs, as one answer of EC2 shows them. It may be out of date."""

from bakery import aws
from bakery.aws import amis, tags
from bakery.registry.images import Image, order


def ready(cloud: aws.Cloud, recipe: str | None = None, **filters: str) -> list[Image]:
    """Our boot-tested images that match EC2's `filters`, by recipe and then oldest first."""
    wanted: dict[str, str | list[str]] = {f"tag:{tags.STATE}": tags.READY, **filters}
    if recipe:
        wanted[f"tag:{tags.RECIPE}"] = recipe
    found = []
    for raw in amis.own_amis(cloud, wanted):
        image = Image.of(raw, cloud.region)
        if image and recipe in (None, image.recipe):  # EC2 takes * and ? in a name for wildcards
            found.append(image)
    return sorted(found, key=lambda image: (image.recipe, order(image.version), image.created))


def by_id(cloud: aws.Cloud, ami_id: str) -> Image | None:
    """The image with this AMI id, if it is ready."""
    raw = amis.describe(cloud, ami_id)
    return Image.of(raw, cloud.region) if raw else None


def by_version(cloud: aws.Cloud, recipe: str, version: str) -> Image | None:
    """That version in this region, if it is ready. No two AMIs of a region have the same name."""
    found = ready(cloud, recipe, name=f"{recipe}-{version}")
    return found[0] if found else None


def copy_of(cloud: aws.Cloud, recipe: str, version: str, home: str) -> Image | None:
    """This region's copy of a version from `home`. An image that this region baked under that number is none."""
    for image in ready(cloud, recipe, name=f"{recipe}-{version}"):
        if image.home == home:
            return image
    return None
