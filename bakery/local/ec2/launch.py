"""RunInstances: what AWS refuses, and the record of a new instance."""

import base64
import hashlib
import json

from bakery.catalog.systems import host_arch
from bakery.core.files import Json
from bakery.local import host
from bakery.local.ec2 import network, offerings
from bakery.local.ec2.call import Call, timestamp
from bakery.local.ec2.images import find_image, root_snapshot
from bakery.local.protocol import Refusal
from bakery.local.store import Resource, new_id

MOST_INSTANCES = 32


def _invalid(message: str) -> Refusal:
    return Refusal("InvalidParameterCombination", message)


def _image(call: Call, kind: Json) -> Resource:
    id = call.need("ImageId")
    if id.startswith("resolve:ssm:"):
        id = call.parameter(call.caller, id.removeprefix("resolve:ssm:"))
    image = find_image(call, id)
    if image.data["State"] != "available":
        raise Refusal("InvalidAMIID.Unavailable", f"The image {id} is {image.data['State']}.")
    arch = image.data["Architecture"]
    if arch not in kind["ProcessorInfo"]["SupportedArchitectures"]:
        raise Refusal("InvalidParameterValue", f"{kind['InstanceType']} cannot run an {arch} image.")
    if arch != host_arch():
        raise Refusal("UnsupportedOperation", f"This machine is {host_arch()}, and cannot run an {arch} image.")
    return image


def _disk(call: Call, image: Resource) -> Json:
    root = image.data["RootDeviceName"]

    def ebs(mappings: list[Json]) -> Json:
        return next((dict(m.get("Ebs", {})) for m in mappings if m["DeviceName"] == root), {})

    own, asked = ebs(image.data["BlockDeviceMappings"]), ebs(call.args.get("BlockDeviceMappings", []))
    disk = {"VolumeSize": 8, **own, **asked}
    size, iops, kind = disk["VolumeSize"], disk.get("Iops"), disk.get("VolumeType", "gp3")
    if size < own.get("VolumeSize", 0):
        raise Refusal("InvalidBlockDeviceMapping", f"Volume of size {size}GB is smaller than its snapshot")
    if "KmsKeyId" in asked and not asked.get("Encrypted"):
        raise Refusal("InvalidParameterDependency", "KmsKeyId needs Encrypted.")
    if kind == "gp3" and not 3000 <= (iops or 3000) <= max(3000, min(80000, 500 * size)):
        raise Refusal("InvalidParameterValue", f"{iops} IOPS is outside the range of a {size} GiB gp3 volume.")
    if kind == "gp3" and not 125 <= disk.get("Throughput", 125) <= min(2000, (iops or 3000) / 4):
        raise Refusal("InvalidParameterValue", "gp3 throughput is 125 to 2000 MiB/s, and 0.25 per IOPS.")
    if kind == "io2" and ("Throughput" in asked or not 100 <= (iops or 0) <= 1000 * size):
        raise _invalid("io2 needs 100 to 1000 IOPS per GiB, and takes no throughput.")
    snapshot = root_snapshot(call.store, image)
    if snapshot and snapshot.data["Encrypted"]:
        disk = {"KmsKeyId": snapshot.data["KmsKeyId"], **disk, "Encrypted": True}
    return disk


def _interfaces(call: Call, kind: Json) -> list[Json]:
    """The interfaces, the primary first."""
    args, info = call.args, kind["NetworkInfo"]
    given = args.get("NetworkInterfaces")
    if not given:
        named = [call.require_named("security-group", "GroupName", n).id for n in args.get("SecurityGroups", [])]
        return [{"SubnetId": args.get("SubnetId"), "Groups": args.get("SecurityGroupIds", []) + named}]
    if any(name in args for name in ("SubnetId", "SecurityGroupIds", "SecurityGroups")):
        raise _invalid("Network interfaces and an instance-level subnet or security group exclude each other.")
    places = [(i.get("NetworkCardIndex", 0), i.get("DeviceIndex", 0)) for i in given]
    if len(set(places)) < len(places) or (0, 0) not in places:
        raise _invalid("Each interface needs a card and device index of its own, and one must be primary.")
    if len(given) > 1 and any(i.get("AssociatePublicIpAddress") for i in given):
        raise _invalid("The associatePublicIPAddress parameter cannot be used with multiple interfaces.")
    cards = {card["NetworkCardIndex"]: card for card in info["NetworkCards"]}
    for (card, device), interface in zip(places, given, strict=True):
        type_ = interface.get("InterfaceType", "interface")
        offered = cards.get(card, {}).get("InterfaceTypes") or [type_] if card in cards else []
        if type_ not in offered or (type_ == "efa-only" and (card, device) == (0, 0)):
            raise _invalid(f"{kind['InstanceType']} takes no {type_} at card {card}, device {device}.")
    efas = sum(i.get("InterfaceType", "").startswith("efa") for i in given)
    if efas > info.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0):
        raise _invalid(f"{kind['InstanceType']} cannot have {efas} EFA interfaces.")
    return [interface for _, interface in sorted(zip(places, given, strict=True), key=lambda pair: pair[0])]


def _placement(call: Call, subnet: Resource, market: str | None) -> Json:
    asked, zone = call.args.get("Placement", {}), subnet.data["AvailabilityZone"]
    if asked.get("AvailabilityZone") not in (None, "", zone):
        raise Refusal("InvalidParameterValue", f"Subnet {subnet.id} is in the availability zone {zone}")
    if name := asked.get("GroupName"):
        call.require_named("placement-group", "GroupName", name)
        if market == "capacity-block":
            raise _invalid("A capacity block cannot be used with a placement group.")
        if any(i.data["Placement"]["AvailabilityZone"] != zone for i in network.members(call, name)):
            raise Refusal("InvalidParameterValue", f"Placement group {name} is in another zone.")
    return {"AvailabilityZone": zone, "GroupName": name or "", "Tenancy": "default"}


def launch(call: Call) -> list[Resource]:
    args = call.args
    token = args.get("ClientToken", "")
    digest = hashlib.sha256(json.dumps(args, sort_keys=True).encode()).hexdigest()
    if earlier := [i for i in call.mine("instance") if token and i.data["ClientToken"] == token]:
        if earlier[0].private["request"] != digest:
            raise Refusal("IdempotentParameterMismatch", "The client token was used with other arguments.")
        return earlier
    if len(token) > 64 or len(base64.b64decode(args.get("UserData", ""))) > 16384:
        raise Refusal("InvalidParameterValue", "A client token has 64 characters at most, and user data 16 KB.")
    kind = offerings.instance_type(call.moto, call.caller.region, args.get("InstanceType", "m1.small"))
    image, interfaces = _image(call, kind), _interfaces(call, kind)
    disk, primary = _disk(call, image), interfaces[0]
    subnet = network.subnet_for(call, primary.get("SubnetId"), args.get("Placement", {}).get("AvailabilityZone"))
    groups = network.groups_for(call, primary.get("Groups", []), subnet.data["VpcId"])
    market = args.get("InstanceMarketOptions", {}).get("MarketType")
    if target := args.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget"):
        raise Refusal("InvalidCapacityReservationId.NotFound", f"The local cloud has no reservation {target}.")
    placement = _placement(call, subnet, market)
    keys = [call.require_named("key-pair", "KeyName", args["KeyName"])] if args.get("KeyName") else []
    count = min(args.get("MaxCount", 1), MOST_INSTANCES - len(call.machines.live()))
    if count < args.get("MinCount", 1):
        raise Refusal("InstanceLimitExceeded", f"The local cloud holds at most {MOST_INSTANCES} instances.")
    host.require(host.instance_problems())

    snapshot, reservation = root_snapshot(call.store, image), new_id("r")
    public = len(interfaces) == 1 and primary.get("AssociatePublicIpAddress", subnet.data["MapPublicIpOnLaunch"])
    instances = []
    for index, address in enumerate(call.machines.free_addresses()[:count]):
        volume = call.create("volume", _volume(disk))
        data = {
            **{name: image.data[name] for name in ("ImageId", "Architecture", "EnaSupport", "RootDeviceName")},
            "InstanceType": kind["InstanceType"],
            "State": {"Code": 0, "Name": "pending"},
            "AmiLaunchIndex": index,
            "ClientToken": token,
            "KeyName": args.get("KeyName"),
            "LaunchTime": timestamp(),
            "InstanceLifecycle": market,
            "SpotInstanceRequestId": call.create("spot-instances-request", {}).id if market == "spot" else None,
            "Placement": placement,
            "VpcId": subnet.data["VpcId"],
            "SubnetId": subnet.id,
            "PrivateIpAddress": address,
            "PrivateDnsName": address,
            "SecurityGroups": groups,
            "NetworkInterfaces": [_shown(interface, subnet, groups) for interface in interfaces],
            "RootDeviceType": "ebs",
            "MetadataOptions": args.get("MetadataOptions", {}),
            "BlockDeviceMappings": [
                {
                    "DeviceName": image.data["RootDeviceName"],
                    "Ebs": {"VolumeId": volume.id, "DeleteOnTermination": disk.get("DeleteOnTermination")},
                }
            ],
        }
        instance = call.create(
            "instance",
            data,
            request=digest,
            reservation=reservation,
            layers=snapshot.private["layers"] if snapshot else [],
            disk=disk,
            hostname="ip-" + address.replace(".", "-"),
            public=public,
            public_keys=[key.data["PublicKey"] for key in keys],
            user_data=args.get("UserData", ""),
            shutdown="terminate" if market else args.get("InstanceInitiatedShutdownBehavior", "stop"),
        )
        volume.data["Attachments"] = [{"InstanceId": instance.id, "Device": image.data["RootDeviceName"]}]
        call.store.save(volume)
        call.machines.start(instance)
        instances.append(instance)
    return instances


def _volume(disk: Json) -> Json:
    same = {name: disk.get(name) for name in ("VolumeType", "Iops", "Throughput", "KmsKeyId", "Encrypted")}
    return {**same, "Size": disk["VolumeSize"], "State": "in-use"}


def _shown(interface: Json, subnet: Resource, groups: list[Json]) -> Json:
    return {
        "NetworkInterfaceId": new_id("eni"),
        "InterfaceType": interface.get("InterfaceType", "interface"),
        "SubnetId": subnet.id,
        "Groups": groups,
        "Attachment": {name: interface.get(name, 0) for name in ("NetworkCardIndex", "DeviceIndex")},
    }
