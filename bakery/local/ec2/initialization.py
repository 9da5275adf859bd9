"""The rules for a volume initialization rate, from "Initialize Amazon EBS volumes" in the EBS User Guide.

It gives no error codes, so these are EC2's general ones. A local disk is whole at once, so a rate changes nothing, and
only the volumes of one request count against the quota.
"""

from bakery.core.files import Json
from bakery.local.protocol import Refusal

RATE = "VolumeInitializationRate"
_QUOTA = 5000


def check(rates: list[int]) -> None:
    """Refuse these rates of volumes that are made at once, unless EBS would give them."""
    for rate in rates:
        if not 100 <= rate <= 300:
            raise Refusal("InvalidParameterValue", f"A volume initialization rate is 100 to 300 MiB/s, not {rate}.")
    if sum(rates) > _QUOTA:
        raise Refusal("VolumeLimitExceeded", f"The cumulative volume initialization rate is at most {_QUOTA} MiB/s.")


def check_launch(mappings: list[Json], image_mappings: list[Json], count: int) -> None:
    """Check the rates in the block device mappings of so many instances."""
    with_snapshot = {each["DeviceName"] for each in (*mappings, *image_mappings) if "SnapshotId" in each.get("Ebs", {})}
    rates = []
    for mapping in mappings:
        if RATE in mapping.get("Ebs", {}):
            if mapping["DeviceName"] not in with_snapshot:
                raise without_snapshot()
            rates.append(mapping["Ebs"][RATE])
    check(rates * count)


def without_snapshot() -> Refusal:
    return Refusal("InvalidParameterCombination", "A volume initialization rate is for a volume from a snapshot.")
