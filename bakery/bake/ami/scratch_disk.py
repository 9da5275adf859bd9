"""The builder's second volume, which holds the inputs and the build trees and is left out of the AMI."""

from pathlib import Path

from bakery.core.errors import BakeryError
from bakery.core.files import Json

# Among the names that EC2 recommends for data volumes, and far from those that base images use.
DEVICE = "/dev/xvdbk"
SCRIPT = Path(__file__).with_name("scratch-disk.sh")


def is_among(mappings: list[Json]) -> bool:
    """Whether an instance or an AMI with these block device mappings has the volume."""
    return any(mapping["DeviceName"] == DEVICE and "Ebs" in mapping for mapping in mappings)


def leaving_out(instance: Json) -> Json:
    """The part of a CreateImage request that leaves the volume out, if the builder has one."""
    if not is_among(instance.get("BlockDeviceMappings", [])):
        return {}
    return {"BlockDeviceMappings": [{"DeviceName": DEVICE, "NoDevice": ""}]}


def require_left_out(ami: Json) -> None:
    """Fail a bake whose AMI has the volume, which holds the addresses of downloads with their credentials."""
    if is_among(ami.get("BlockDeviceMappings", [])):
        cause = f"The image has a volume at {DEVICE}, the name of the builder's scratch disk, which it must leave out."
        raise BakeryError(cause, "Set `builder.scratch_disk: false`, and use a base without a volume of that name.")
