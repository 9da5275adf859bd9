"""An instance's volumes beside its root. They are recorded, imaged and deleted as on EC2, but no instance sees one."""

from bakery.core.files import Json
from bakery.local.ec2.call import Call
from bakery.local.protocol import Refusal
from bakery.local.store import Resource


def with_changes(mappings: list[Json], changes: list[Json], root_device: str) -> dict[str, Json]:
    """The `Ebs` of each device but the root, after a request's changes. `NoDevice` takes one away."""
    disks: dict[str, Json] = {}
    for mapping in (*mappings, *changes):
        device = mapping["DeviceName"]
        if "NoDevice" in mapping:
            disks.pop(device, None)
        elif "Ebs" in mapping and device != root_device:
            disks[device] = disks.get(device, {}) | mapping["Ebs"]
    for device, disk in disks.items():
        if "VolumeSize" not in disk:
            raise Refusal("InvalidBlockDeviceMapping", f"The volume at {device} needs a size or a snapshot.")
    return disks


def attach(call: Call, instance: Resource, device: str, disk: Json, shown: Json) -> None:
    """Give a new instance a volume. `shown` is what DescribeVolumes says of it."""
    zone = instance.data["Placement"]["AvailabilityZone"]
    attachments = [{"InstanceId": instance.id, "Device": device}]
    volume = call.create("volume", {**shown, "AvailabilityZone": zone, "Attachments": attachments})
    ebs = {"VolumeId": volume.id, "DeleteOnTermination": disk.get("DeleteOnTermination", True)}
    instance.data["BlockDeviceMappings"].append({"DeviceName": device, "Ebs": ebs})
    instance.private.setdefault("data_disks", []).append({"DeviceName": device, "Ebs": disk})
    call.store.save(instance)


def for_image(call: Call, instance: Resource) -> dict[str, Json]:
    """The disks beside the root that the request's image of this instance gets."""
    own = instance.private.get("data_disks", [])
    return with_changes(own, call.args.get("BlockDeviceMappings", []), instance.data["RootDeviceName"])
