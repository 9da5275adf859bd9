"""EC2's root volume replacement: another disk under an instance that keeps its host, id and addresses."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any

from bakery import aws
from bakery.aws import tags, warm_rate
from bakery.core.files import Json

SUCCEEDED = "succeeded"
# The task failed, and the instance has been rebooted on the disk that it had.
FAILED_HARMLESSLY = "failed"
_ENDED = (SUCCEEDED, FAILED_HARMLESSLY, "failed-detached")


def id_of(raw: Json) -> str | None:
    """The id of an instance's root volume, unless it has none at the moment."""
    for mapping in raw.get("BlockDeviceMappings", []):
        if mapping["DeviceName"] == raw["RootDeviceName"]:
            return str(mapping["Ebs"]["VolumeId"])
    return None


def describe(cloud: aws.Cloud, volume_ids: Collection[str]) -> dict[str, Json]:
    """Those of the volumes that exist, by id."""
    wanted = aws.filters({"volume-id": sorted(volume_ids)})
    return {raw["VolumeId"]: raw for raw in cloud.pages("ec2", "describe_volumes", "Volumes", Filters=wanted)}


def can_put_back(cloud: aws.Cloud) -> bool:
    """Whether the installed boto3 knows that an existing volume can be the replacement."""
    request: Any = cloud.ec2.meta.service_model.operation_model("CreateReplaceRootVolumeTask").input_shape
    return "VolumeId" in request.members


def from_image(ami_id: str, marks: dict[str, str], keep_replaced: bool, rate: int | None = None) -> Json:
    """The request for a new root volume with these tags, which EBS fills at `rate` MiB/s if that is given."""
    request: Json = {
        "ImageId": ami_id,
        "DeleteReplacedRootVolume": not keep_replaced,
        "TagSpecifications": tags.specifications(marks, "volume"),
    }
    if rate:
        request[warm_rate.PARAMETER] = rate
    return request


def from_volume(volume_id: str) -> Json:
    """The request that puts an existing volume in the place of the root volume, which is deleted."""
    return {"VolumeId": volume_id, "DeleteReplacedRootVolume": True}


def start_task(cloud: aws.Cloud, instance_id: str, request: Json) -> str:
    """Begin a replacement, and give the task's id. boto3's retries share the token, so none replaces twice."""
    token = secrets.token_hex(16)
    answer = cloud.ec2.create_replace_root_volume_task(InstanceId=instance_id, ClientToken=token, **request)
    return answer["ReplaceRootVolumeTask"]["ReplaceRootVolumeTaskId"]


def tasks(cloud: aws.Cloud, instance_ids: Sequence[str]) -> list[Json]:
    """The instances' replacement tasks, past and present."""
    wanted = aws.filters({"instance-id": list(instance_ids)})
    return list(cloud.pages("ec2", "describe_replace_root_volume_tasks", "ReplaceRootVolumeTasks", Filters=wanted))


def has_ended(task: Json) -> bool:
    return task["TaskState"] in _ENDED
