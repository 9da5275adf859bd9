"""Pointers: the SSM parameters from which launchers read a channel's AMI, and the one that lists a recipe's regions."""

from bakery import aws
from bakery.core.files import Json

LATEST = "latest"
STABLE = "stable"


def parameter(recipe: str, channel: str) -> str:
    """The name of a channel's parameter."""
    return f"/bakery/{recipe}/{channel}"


def _regions_parameter(recipe: str) -> str:
    return f"/bakery-regions/{recipe}"


def value(cloud: aws.Cloud, name: str) -> str | None:
    """The value of any parameter, or None if there is no such parameter."""
    with aws.tolerating("ParameterNotFound"):
        return str(cloud.client("ssm").get_parameter(Name=name)["Parameter"]["Value"])
    return None


def listed(cloud: aws.Cloud, recipe: str | None = None) -> dict[tuple[str, str], str]:
    """The AMI ids that channels point at, by recipe and channel."""
    path = f"/bakery/{recipe}" if recipe else "/bakery"
    found = {}
    for entry in cloud.pages("ssm", "get_parameters_by_path", "Parameters", Path=path, Recursive=True):
        match entry["Name"].split("/"):
            case ["", _, its_recipe, channel]:
                found[its_recipe, channel] = entry["Value"]
    return found


def regions(cloud: aws.Cloud, recipe: str) -> list[str]:
    """The regions in which the recipe has images. This mirrors the ledger's list, for callers without S3."""
    announced = value(cloud, _regions_parameter(recipe)) or ""
    return sorted({cloud.region, *announced.split()})


def announce_regions(cloud: aws.Cloud, recipe: str, names: list[str]) -> None:
    """Add regions to those that this region lists for the recipe."""
    words = " ".join(sorted({*regions(cloud, recipe), *names}))
    request: Json = {"Name": _regions_parameter(recipe), "Value": words, "Type": "String", "Overwrite": True}
    aws.retrying(lambda: cloud.client("ssm").put_parameter(**request), "TooManyUpdates")
