"""EBS's volume initialization rate, at which a new root volume fetches its snapshot without waiting for a read.

The limits are those of "Initialize Amazon EBS volumes" in the EBS User Guide.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from bakery import aws
from bakery.aws import amis
from bakery.core import progress
from bakery.core.files import Json
from bakery.core.settings import WARM_RATES

T = TypeVar("T")

PARAMETER = "VolumeInitializationRate"
# A region's default, in MiB/s, for all the volumes that are being made at once.
QUOTA = 5000

# EC2 documents no code for a refusal of the rate. These are what a policy, a Local Zone or a lack of room may give.
_PERHAPS_THE_RATE = (
    *aws.DENIED,
    "InsufficientVolumeCapacity",
    "InvalidBlockDeviceMapping",
    "InvalidParameter",
    "UnknownParameter",
    "Unsupported",
    "VolumeLimitExceeded",
)
_OFF = 'The setting warm_rate = "off" asks for none.'


def for_nodes(cloud: aws.Cloud, count: int) -> int | None:
    """The rate for each of so many nodes: the setting's, or less so that all fit the quota. None if it is off."""
    if cloud.settings.warm_rate == "off":
        return None
    return max(WARM_RATES.start, min(int(cloud.settings.warm_rate), QUOTA // count))


def announce(cloud: aws.Cloud, rate: int, ami: Json) -> None:
    """Say what AWS is about to bill, which the cost of the nodes leaves out."""
    if cloud.is_local:
        return
    size = amis.snapshot_bytes(cloud, ami)
    billed = f"{size / 2**30:,.1f} GiB" if size else "the snapshot's size"
    progress.note(f"Asking EBS to fill the disks at {rate} MiB/s, a rate that it bills for {billed} a node. {_OFF}")


def or_without(send: Callable[[Json], T], request: Json) -> T:
    """Send a request that launches or replaces a root volume. If EC2 refuses its rate, send it without, and warn."""
    plain = _without_rate(request)
    try:
        return send(request)
    except aws.ClientError as error:
        if plain == request or not _may_be_about_the_rate(error):
            raise
        refusal = aws.explain(error).message
    # If this fails too, the rate was not the cause, and this error is the one to tell.
    answer = send(plain)
    progress.warn(f"Going on without a volume initialization rate, so EBS fills the disk at its own pace. {refusal}")
    return answer


def _may_be_about_the_rate(error: Exception) -> bool:
    """Never for a fault of the server's, after which the first request may have been carried out."""
    return aws.code(error).startswith(_PERHAPS_THE_RATE) or bool(re.search(r"(?i)initialization ?rate", str(error)))


def _without_rate(request: Json) -> Json:
    plain = {key: value for key, value in request.items() if key != PARAMETER}
    if "BlockDeviceMappings" in request:
        mappings = request["BlockDeviceMappings"]
        plain["BlockDeviceMappings"] = [mapping | {"Ebs": _without_rate(mapping["Ebs"])} for mapping in mappings]
    return plain
