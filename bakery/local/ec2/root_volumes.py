"""Root volume replacement, and the volumes that it leaves.

The rules and states are those of "Replace the root volume for an Amazon EC2 instance without stopping it" in the EC2
User Guide, and of botocore's model. Neither gives the error codes, so these are EC2's general ones.
"""

import hashlib
import json

from bakery.core.files import Json
from bakery.local import volumes
from bakery.local.ec2 import initialization, launch
from bakery.local.ec2.call import Call, action, timestamp
from bakery.local.ec2.images import root_snapshot
from bakery.local.machines import state
from bakery.local.protocol import Refusal
from bakery.local.store import Resource, Store

_TASK = "replace-root-volume-task"
_UNDER_WAY = ("pending", "in-progress")


def _invalid(message: str) -> Refusal:
    return Refusal("InvalidParameterValue", message)


@action
def create_replace_root_volume_task(call: Call) -> Json:
    token = call.args.get("ClientToken")
    digest = hashlib.sha256(json.dumps(call.args, sort_keys=True).encode()).hexdigest()
    for earlier in call.mine(_TASK):
        if token and earlier.private["token"] == token:
            if earlier.private["request"] != digest:
                raise Refusal("IdempotentParameterMismatch", "The client token was used with other arguments.")
            return {"ReplaceRootVolumeTask": earlier.data}

    instance = call.get("instance", call.need("InstanceId"))
    instance_type = call.offerings.instance_type(call.caller.region, instance.data["InstanceType"])
    _check_instance(call, instance, instance_type)
    sources = [name for name in ("ImageId", "SnapshotId", "VolumeId") if name in call.args]
    if len(sources) > 1:
        raise Refusal("InvalidParameterCombination", f"{' and '.join(sources)} exclude each other.")
    if initialization.RATE in call.args:
        if sources == ["VolumeId"]:
            raise initialization.without_snapshot()
        initialization.check([call.args[initialization.RATE]])
    call.tags_for(_TASK)  # bad tags are refused before a volume is made
    if sources == ["ImageId"]:
        volume = _volume_from_image(call, instance, instance_type)
    elif sources == ["VolumeId"]:
        volume = _existing_volume(call, instance)
    else:
        raise Refusal("UnsupportedOperation", "The local cloud replaces a root volume only by an image or a volume.")

    shown = {
        "InstanceId": instance.id,
        "TaskState": "pending",
        "StartTime": timestamp(),
        "ImageId": call.args.get("ImageId"),
        "DeleteReplacedRootVolume": call.args.get("DeleteReplacedRootVolume", False),
    }
    task = call.create(_TASK, shown, token=token, request=digest, volume=volume.id)
    volume.data["State"] = "in-use"
    call.store.save(volume)
    _carry_out(call, task, instance, volume)
    return {"ReplaceRootVolumeTask": task.data}


def _check_instance(call: Call, instance: Resource, instance_type: Json) -> None:
    if state(instance) != "running":
        raise Refusal("IncorrectInstanceState", f"The instance '{instance.id}' is not in the 'running' state.")
    if instance_type.get("BareMetal"):
        raise Refusal("UnsupportedOperation", "The root volume of a bare metal instance cannot be replaced.")
    for task in call.mine(_TASK):
        if task.data["InstanceId"] == instance.id and task.data["TaskState"] in _UNDER_WAY:
            raise Refusal("IncorrectState", f"The task {task.id} is replacing the root volume of {instance.id}.")


def _volume_from_image(call: Call, instance: Resource, instance_type: Json) -> Resource:
    """A new volume with the image's files and size, and otherwise like the instance's own."""
    image = launch.bootable_image(call, instance_type)
    if instance.data["EnaSupport"] and not image.data["EnaSupport"]:
        raise _invalid(f"The instance is enabled for ENA, which {image.id} does not support.")
    snapshot = root_snapshot(call.store, image)
    if snapshot is None:
        raise _invalid(f"{image.id} has no root snapshot.")
    original = instance.private["disk"]
    size = image.data["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"]
    if size < original["VolumeSize"]:
        raise _invalid(f"The root volume of {image.id} has {size} GiB, less than the instance's.")
    disk = {**original, "VolumeSize": size, initialization.RATE: call.args.get(initialization.RATE)}
    if snapshot.data["Encrypted"] and not original.get("Encrypted"):
        disk |= {"Encrypted": True, "KmsKeyId": snapshot.data["KmsKeyId"]}
    zone = instance.data["Placement"]["AvailabilityZone"]
    shown = {**launch.volume(disk), "AvailabilityZone": zone, "Attachments": []}
    return call.create("volume", shown, layers=snapshot.private["layers"], disk=disk)


def _existing_volume(call: Call, instance: Resource) -> Resource:
    volume = call.get("volume", call.args["VolumeId"])
    if volume.data["State"] != "available":
        raise Refusal("IncorrectState", f"The volume '{volume.id}' is not in the 'available' state.")
    if "layers" not in volume.private:
        raise Refusal("UnsupportedOperation", "The local cloud keeps the files only of root volumes that it replaced.")
    if volume.data["AvailabilityZone"] != instance.data["Placement"]["AvailabilityZone"]:
        raise Refusal("InvalidVolume.ZoneMismatch", f"The volume '{volume.id}' is not in the instance's zone.")
    if instance.private["disk"].get("Encrypted") and not volume.data["Encrypted"]:
        raise _invalid(f"The root volume is encrypted, and '{volume.id}' is not.")
    return volume


def _carry_out(call: Call, task: Resource, instance: Resource, volume: Resource) -> None:
    def exchanged() -> None:
        task.data["TaskState"] = "in-progress"
        call.store.save(task)
        # Nothing says that an existing volume changes the instance's image id, so it does not.
        if task.data["ImageId"]:
            instance.data["ImageId"] = task.data["ImageId"]
            call.store.save(instance)

    def finish(_: object) -> None:
        with call.store.lock:
            _finish(call.store, task)

    keep = not task.data["DeleteReplacedRootVolume"]
    call.machines.replace_root(instance, volume, keep, exchanged).add_done_callback(finish)


def _finish(store: Store, task: Resource) -> None:
    """End a task by whether its volume has become the instance's. If not, a volume that it made is deleted."""
    instance = store.get("instance", task.data["InstanceId"])
    volume = store.get("volume", task.private["volume"])
    is_attached = instance is not None and volumes.root_id(instance) == task.private["volume"]
    if volume and not is_attached:
        if task.data["ImageId"]:
            store.remove(volume)
        else:
            volume.data["State"] = "available"
            store.save(volume)
    if instance is None or state(instance) in ("shutting-down", "terminated"):
        outcome = "failed-detached"
    else:
        outcome = "succeeded" if is_attached else "failed"
    task.data.update(TaskState=outcome, CompleteTime=timestamp())
    store.save(task)


def settle(store: Store) -> None:
    """End the tasks that an earlier server left under way, and forget those of instances that are forgotten."""
    for task in store.all(_TASK):
        if task.data["TaskState"] in _UNDER_WAY:
            _finish(store, task)
        if store.get("instance", task.data["InstanceId"]) is None:
            store.remove(task)


@action
def describe_replace_root_volume_tasks(call: Call) -> Json:
    return call.listing(_TASK, "ReplaceRootVolumeTasks")


@action
def delete_volume(call: Call) -> Json:
    volume = call.get("volume", call.need("VolumeId"))
    if volume.data["State"] != "available":
        raise Refusal("VolumeInUse", f"Volume {volume.id} is currently attached.")
    call.machines.volumes.delete(volume)
    call.machines.collect_layers()
    return {}
