"""Images and snapshots."""

import copy
import re
import threading
from dataclasses import replace
from datetime import timedelta

from bakery.catalog.systems import AMAZON
from bakery.core import times
from bakery.core.files import Json
from bakery.local.ec2 import data_volumes, encryption
from bakery.local.ec2.call import Call, action, timestamp, with_tags
from bakery.local.machines import state
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Resource, Store

DEFAULT_KEY = "alias/aws/ebs"
_INHERITED = ("Architecture", "EnaSupport", "RootDeviceName")
_COPY_SECONDS = 0.3


def _shared_with(image: Resource, account: str) -> bool:
    return any(grant in image.private["permissions"] for grant in ({"Group": "all"}, {"UserId": account}))


def visible_image(store: Store, caller: Caller, image_id: str) -> Resource | None:
    """The image with this id, if it is in the caller's region and is the caller's or shared with them."""
    image = store.get("image", image_id)
    if image is None or image.region != caller.region:
        return None
    if image.account == caller.account or _shared_with(image, caller.account):
        return image
    return None


def find_image(call: Call, image_id: str, region: str = "") -> Resource:
    """An image that the caller can see, by default in the request's region. Raises if there is none."""
    if image := visible_image(call.store, Caller(call.caller.account, region or call.caller.region), image_id):
        return image
    raise Refusal("InvalidAMIID.NotFound", f"The image id '[{image_id}]' does not exist")


def root_snapshot(store: Store, image: Resource) -> Resource | None:
    """The snapshot of an image's first disk, if it has one."""
    mappings = image.data["BlockDeviceMappings"]
    if not mappings:
        return None
    return store.get("snapshot", mappings[0].get("Ebs", {}).get("SnapshotId", ""))


def _snapshot_ids(image: Resource) -> list[str]:
    disks = [mapping.get("Ebs", {}) for mapping in image.data["BlockDeviceMappings"]]
    return [disk["SnapshotId"] for disk in disks if "SnapshotId" in disk]


def _check_name(call: Call, unique: bool = True) -> None:
    name = call.need("Name")
    if not re.fullmatch(r"[\w()\[\] ./'@-]{3,128}", name, re.ASCII):
        raise Refusal("InvalidAMIName.Malformed", "AMI names have 3 to 128 letters, digits or ()[] ./-'@_")
    if len(call.args.get("Description", "")) > 255:
        raise Refusal("InvalidParameterValue", "The description is longer than 255 characters.")
    if unique and (twin := call.named("image", "Name", name)):
        raise Refusal("InvalidAMIName.Duplicate", f"AMI name {name} is already in use by AMI {twin.id}")
    call.tags_for("image")  # bad tags are refused before a snapshot is made


def _new_image(call: Call, fields: Json, **private: object) -> Resource:
    data = {
        "Name": call.args["Name"],
        "Description": call.args.get("Description"),
        "OwnerId": call.caller.account,
        "State": "pending",
        "Public": False,
        "CreationDate": timestamp(),
        "ImageType": "machine",
        "VirtualizationType": "hvm",
        "RootDeviceType": "ebs",
        "DeregistrationProtection": "disabled",
        **fields,
    }
    return call.create("image", data, permissions=[], **private)


def _new_disk(call: Call, device: str, ebs: Json, key: str | None, layers: list[str]) -> list[Json]:
    """Store a new snapshot, and return the block device mappings that name it."""
    shown = {"VolumeSize": ebs["VolumeSize"], "Encrypted": bool(key)}
    facts = {"OwnerId": call.caller.account, "State": "pending", "StartTime": timestamp(), "KmsKeyId": key}
    snapshot = call.create("snapshot", {**shown, **facts}, layers=layers)
    kept = {name: ebs[name] for name in ("VolumeType", "Iops", "Throughput", "DeleteOnTermination") if name in ebs}
    return [{"DeviceName": device, "Ebs": {**kept, **shown, "SnapshotId": snapshot.id}}]


def finish(store: Store, image: Resource, layers: list[str] | None, problem: str = "") -> None:
    """Make a pending image available, or failed if there are no layers. It may have been deregistered meanwhile."""
    for snapshot_id in _snapshot_ids(image):
        if snapshot := store.get("snapshot", snapshot_id):
            snapshot.data["State"] = "completed" if layers else "error"
            store.save(snapshot)
    if snapshot := root_snapshot(store, image):
        snapshot.private["layers"] = layers or []
        store.save(snapshot)
    if store.get("image", image.id):
        image.data["State"] = "available" if layers else "failed"
        if not layers:
            image.data["StateReason"] = {"Code": "Server.InternalError", "Message": problem or "Snapshot failed"}
        store.save(image)


def _is_deprecated(image: Resource, now: str) -> bool:
    return "DeprecationTime" in image.data and image.data["DeprecationTime"] <= now


def _grant(user: str, caller: Caller) -> Json:
    """The launch permission that a word of ExecutableUsers stands for."""
    if user == "all":
        return {"Group": "all"}
    return {"UserId": caller.account if user == "self" else user}


def _as_seen_by(account: str, image: Resource) -> Resource:
    """The image as an account sees it: tags are the owner's alone."""
    if image.account == account:
        return image
    return replace(image, data={**image.data, "Tags": []})


@action
def describe_images(call: Call) -> Json:
    args = call.args
    account = call.caller.account
    if ids := args.get("ImageIds"):
        images = [find_image(call, image_id) for image_id in ids]
    else:
        images = [image for image in call.store.all("image") if visible_image(call.store, call.caller, image.id)]
        if not args.get("IncludeDeprecated"):
            now = timestamp()
            images = [image for image in images if image.account == account or not _is_deprecated(image, now)]
    if not args.get("IncludeDisabled"):
        images = [image for image in images if image.data["State"] != "disabled"]
    if owners := args.get("Owners"):
        aliases = {"self": account, "amazon": AMAZON}
        accounts = {aliases.get(owner, owner) for owner in owners}
        images = [image for image in images if image.account in accounts]
    if users := args.get("ExecutableUsers"):
        grants = [_grant(user, call.caller) for user in users]
        images = [image for image in images if any(grant in image.private["permissions"] for grant in grants)]
    return call.listing("image", "Images", [_as_seen_by(account, image) for image in images])


@action
def create_image(call: Call) -> Json:
    instance = call.get("instance", call.need("InstanceId"))
    if state(instance) not in ("running", "stopping", "stopped"):
        raise Refusal("IncorrectInstanceState", f"Instance {instance.id} is {state(instance)}.")
    _check_name(call)
    disks = {instance.data["RootDeviceName"]: instance.private["disk"], **data_volumes.for_image(call, instance)}
    fields = {name: instance.data[name] for name in _INHERITED}
    fields["BlockDeviceMappings"] = []
    for device, disk in disks.items():
        key = disk.get("KmsKeyId", DEFAULT_KEY) if disk.get("Encrypted") else None
        fields["BlockDeviceMappings"] += _new_disk(call, device, disk, key, [])
    source = {"SourceInstanceId": instance.id, "SourceImageId": instance.data["ImageId"]}
    image = _new_image(call, {**fields, **source, "SourceImageRegion": call.caller.region})
    call.machines.snapshot(instance, not call.args.get("NoReboot"), lambda layers: finish(call.store, image, layers))
    return {"ImageId": image.id}


@action
def register_image(call: Call) -> Json:
    _check_name(call)
    mappings = call.args.get("BlockDeviceMappings", [])
    for ebs in (mapping["Ebs"] for mapping in mappings if "SnapshotId" in mapping.get("Ebs", {})):
        snapshot = call.get("snapshot", ebs["SnapshotId"])
        ebs.setdefault("VolumeSize", snapshot.data["VolumeSize"])
        ebs["Encrypted"] = snapshot.data["Encrypted"]
    defaults = {"Architecture": "x86_64", "EnaSupport": True, "RootDeviceName": "/dev/xvda"}
    fields = {name: call.args.get(name, defaults[name]) for name in _INHERITED}
    return {"ImageId": _new_image(call, {**fields, "State": "available", "BlockDeviceMappings": mappings}).id}


@action
def copy_image(call: Call) -> Json:
    args = call.args
    token = args.get("ClientToken")
    if earlier := [image for image in call.mine("image") if token and image.private.get("token") == token]:
        return {"ImageId": earlier[0].id}
    source = find_image(call, call.need("SourceImageId"), call.need("SourceRegion"))
    snapshot = root_snapshot(call.store, source)
    if source.data["State"] != "available" or snapshot is None:
        raise Refusal("InvalidAMIID.Unavailable", f"Image {source.id} is not available, or has no snapshot.")
    if "KmsKeyId" in args and not args.get("Encrypted"):
        raise Refusal("InvalidParameterDependency", "KmsKeyId needs Encrypted.")
    _check_name(call, unique=False)
    is_encrypted = args.get("Encrypted") or snapshot.data["Encrypted"] or encryption.is_default(call)
    key = args.get("KmsKeyId", DEFAULT_KEY) if is_encrypted else None
    mapping = source.data["BlockDeviceMappings"][0]
    layers = snapshot.private["layers"]
    fields = {name: source.data.get(name) for name in (*_INHERITED, "ImdsSupport")}
    fields["BlockDeviceMappings"] = _new_disk(call, mapping["DeviceName"], mapping["Ebs"], key, layers)
    if args.get("CopyImageTags") and source.account == call.caller.account:
        fields["Tags"] = with_tags(copy.deepcopy(source.data.get("Tags", [])), call.tags_for("image"))
    image = _new_image(call, {**fields, "SourceImageId": source.id, "SourceImageRegion": source.region}, token=token)
    # As on AWS, a key of another region is accepted, and the copy fails later.
    foreign_key = key and key.startswith("arn:") and key.split(":")[3] != call.caller.region

    def complete() -> None:
        with call.store.lock:
            finish(call.store, image, None if foreign_key else layers, f"The KMS key {key} is not accessible")

    threading.Timer(_COPY_SECONDS, complete).start()
    return {"ImageId": image.id}


@action
def deregister_image(call: Call) -> Json:
    image = call.get("image", call.need("ImageId"))
    if image.data.get("DeregistrationProtection", "disabled") != "disabled":
        raise Refusal("OperationNotPermitted", f"Image {image.id} has deregistration protection.")
    call.store.remove(image)
    results = []
    if call.args.get("DeleteAssociatedSnapshots"):
        results = _delete_snapshots(call, image)
    call.machines.collect_layers()
    return {"Return": True, "DeleteSnapshotResults": results}


def _delete_snapshots(call: Call, image: Resource) -> list[Json]:
    """Delete those of an image's snapshots that no other image uses, and say what became of each."""
    results = []
    for snapshot_id in _snapshot_ids(image):
        shared = _user_of(call, snapshot_id)
        snapshot = call.store.get("snapshot", snapshot_id)
        if snapshot and not shared:
            call.store.remove(snapshot)
        results.append({"SnapshotId": snapshot_id, "ReturnCode": "skipped" if shared else "success"})
    return results


def _user_of(call: Call, snapshot_id: str) -> Resource | None:
    return next((image for image in call.mine("image") if snapshot_id in _snapshot_ids(image)), None)


@action
def describe_snapshots(call: Call) -> Json:
    return call.listing("snapshot", "Snapshots")


@action
def delete_snapshot(call: Call) -> Json:
    snapshot = call.get("snapshot", call.need("SnapshotId"))
    if image := _user_of(call, snapshot.id):
        raise Refusal("InvalidSnapshot.InUse", f"The snapshot {snapshot.id} is currently in use by {image.id}")
    call.store.remove(snapshot)
    call.machines.collect_layers()
    return {}


@action
def modify_image_attribute(call: Call) -> Json:
    image = call.get("image", call.need("ImageId"))
    args = call.args
    if image.data["State"] != "available":
        raise Refusal("InvalidAMIID.Unavailable", f"The image {image.id} is {image.data['State']}.")
    grants = [{"UserId": image_id} for image_id in args.get("UserIds", [])]
    grants += [{"Group": name} for name in args.get("UserGroups", [])]
    change = args.get("LaunchPermission") or {args.get("OperationType", "").title(): grants}
    attributes: list[str] = [name for name in ("Description", "ImdsSupport") if name in args]
    if any(change.values()):
        attributes.append("LaunchPermission")
    if len(attributes) != 1:
        raise Refusal("InvalidParameterCombination", "Exactly one attribute can be changed at a time.")
    snapshot = root_snapshot(call.store, image)
    key = snapshot.data.get("KmsKeyId") if snapshot else None
    added = change.get("Add", [])
    if added and (key == DEFAULT_KEY or (key and {"Group": "all"} in added)):
        raise Refusal("InvalidParameter", "Snapshots encrypted with the AWS managed key can't be shared.")
    for grant in added:
        if "UserId" in grant and not re.fullmatch(r"\d{12}", grant["UserId"]):
            raise Refusal("InvalidAMIAttributeItemValue", f"Invalid attribute item value {grant['UserId']}")
    kept = [grant for grant in image.private["permissions"] if grant not in added + change.get("Remove", [])]
    image.private["permissions"] = kept + added
    image.data["Public"] = {"Group": "all"} in image.private["permissions"]
    image.data.update({name: args[name]["Value"] for name in ("Description", "ImdsSupport") if name in args})
    call.store.save(image)
    return {}


@action
def describe_image_attribute(call: Call) -> Json:
    image = call.get("image", call.need("ImageId"))
    name = call.need("Attribute")
    if name == "launchPermission":
        return {"ImageId": image.id, "LaunchPermissions": image.private["permissions"]}
    field = name[0].upper() + name[1:]
    return {"ImageId": image.id, field: {"Value": image.data.get(field)}}


def _change(call: Call, **fields: str | None) -> Json:
    """Set fields of the image that the request names. None removes a field."""
    image = call.get("image", call.need("ImageId"))
    image.data = {name: value for name, value in {**image.data, **fields}.items() if value is not None}
    call.store.save(image)
    return {"Return": True}


@action
def enable_image_deprecation(call: Call) -> Json:
    moment = times.parse_instant(call.need("DeprecateAt")) + timedelta(seconds=30)
    moment = moment.replace(second=0, microsecond=0)
    if not times.now() < moment < times.now() + timedelta(days=3653):
        raise Refusal("InvalidParameterValue", "DeprecateAt must be in the next 10 years.")
    return _change(call, DeprecationTime=times.iso(moment).replace("Z", ".000Z"))


@action
def disable_image_deprecation(call: Call) -> Json:
    return _change(call, DeprecationTime=None)


@action
def disable_image(call: Call) -> Json:
    call.get("image", call.need("ImageId")).private["permissions"] = []
    return _change(call, State="disabled")


@action
def enable_image(call: Call) -> Json:
    return _change(call, State="available")


@action
def enable_image_deregistration_protection(call: Call) -> Json:
    return _change(call, DeregistrationProtection="enabled-without-cooldown")


@action
def disable_image_deregistration_protection(call: Call) -> Json:
    return _change(call, DeregistrationProtection="disabled")
