"""The SSM parameters that launchers read, kept in step with the ledger in every region."""

import time
from concurrent.futures import ThreadPoolExecutor

from bakery import aws
from bakery.core import waiting
from bakery.registry import copies, ledger
from bakery.registry.record import Record

_REWRITE_AFTER = 10


def parameter(recipe: str, channel: str) -> str:
    return f"/bakery/{recipe}/{channel}"


def value(cloud: aws.Cloud, name: str) -> str | None:
    with aws.tolerating("ParameterNotFound"):
        return str(cloud.client("ssm").get_parameter(Name=name)["Parameter"]["Value"])
    return None


def listed(cloud: aws.Cloud, recipe: str | None = None) -> dict[tuple[str, str], str]:
    """AMI ids by recipe and channel."""
    path = f"/bakery/{recipe}" if recipe else "/bakery"
    entries = cloud.pages("ssm", "get_parameters_by_path", "Parameters", Path=path, Recursive=True)
    names = ((entry["Name"].split("/"), entry["Value"]) for entry in entries)
    return {(parts[2], parts[3]): ami_id for parts, ami_id in names if len(parts) == 4}


def regions(cloud: aws.Cloud, recipe: str) -> list[str]:
    """Where the recipe has images. A mirror of the ledger's list, for callers without S3."""
    return sorted({cloud.region, *(value(cloud, f"/bakery-regions/{recipe}") or "").split()})


def announce_regions(cloud: aws.Cloud, recipe: str, names: list[str]) -> None:
    words = " ".join(sorted({*regions(cloud, recipe), *names}))
    put = {"Name": f"/bakery-regions/{recipe}", "Value": words, "Type": "String", "Overwrite": True}
    aws.retrying(lambda: cloud.client("ssm").put_parameter(**put), "TooManyUpdates")


def settle(record: Record, recipe: str, channel: str, region: str) -> bool:
    """Write a region's parameter until it agrees with the ledger. False if the region lacks the image.

    SSM has no compare-and-swap and validates an image after it has answered, so only reading both
    again shows that a write took effect and that no racing writer overtook it.
    """
    cloud, name = record.cloud.in_region(region), parameter(recipe, channel)
    written: dict[str, float] = {}

    def outcome() -> str | None:
        current, target = value(cloud, name), ledger.read(record, recipe).target(channel)
        assert target
        wanted = target.ami_id
        if cloud is not record.cloud:
            if not (copy := copies.find(record, recipe, target.version, region)):
                return "lagging"
            wanted = copy.ami_id
        if current == wanted:
            return "agreed"
        if wanted not in written or time.monotonic() - written[wanted] > _REWRITE_AFTER:
            written.clear()
            with aws.tolerating("TooManyUpdates"):
                put = {"Name": name, "Value": wanted, "Type": "String", "DataType": "aws:ec2:image"}
                cloud.client("ssm").put_parameter(**put, Overwrite=True)
                written[wanted] = time.monotonic()
        return None

    return waiting.wait_for(outcome, f"{name} in {region} to take its new value", 120) == "agreed"


def spread(record: Record, recipe: str, channel: str, elsewhere: list[str]) -> dict[str, str]:
    """Settle the home region, which must succeed, and then the others. Gives those that lag, and why."""
    settle(record, recipe, channel, record.cloud.region)

    def why_it_lags(region: str) -> str:
        try:
            return "" if settle(record, recipe, channel, region) else "it has no copy of that version"
        except aws.FAILURES as error:
            return aws.explain(error).message

    with ThreadPoolExecutor(8) as pool:
        return {region: why for region, why in zip(elsewhere, pool.map(why_it_lags, elsewhere), strict=True) if why}
