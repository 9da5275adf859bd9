"""RunInstances: what AWS refuses, and the record of a new instance."""

import base64
import hashlib
import json
from dataclasses import dataclass

from bakery.catalog.systems import host_arch
from bakery.core.files import Json
from bakery.local import host
from bakery.local.ec2 import data_volumes, encryption, initialization, network
from bakery.local.ec2.call import Call, timestamp
from bakery.local.ec2.images import find_image, root_snapshot
from bakery.local.protocol import Refusal
from bakery.local.store import Resource, new_id

MOST_INSTANCES = 32
_PRIMARY = (0, 0)


@dataclass(frozen=True)
class _Request:
    """A request that AWS would accept, with all that it names looked up."""

    digest: str  # of its arguments
    count: int
    instance_type: str
    image: Resource
    disk: Json
    data_disks: dict[str, Json]  # by device
    interfaces: list[Json]
    subnet: Resource
    groups: list[Json]
    market: str | None
    placement: Json
    public_keys: list[str]


def _invalid(message: str) -> Refusal:
    return Refusal("InvalidParameterCombination", message)


def bootable_image(call: Call, instance_type: Json) -> Resource:
    """The image that the request names. Raises unless this type can boot it on this machine."""
    image_id = call.need("ImageId")
    if image_id.startswith("resolve:ssm:"):
        image_id = call.parameter(call.caller, image_id.removeprefix("resolve:ssm:"))
    image = find_image(call, image_id)
    if image.data["State"] != "available":
        raise Refusal("InvalidAMIID.Unavailable", f"The image {image_id} is {image.data['State']}.")
    arch = image.data["Architecture"]
    if arch not in instance_type["ProcessorInfo"]["SupportedArchitectures"]:
        raise Refusal("InvalidParameterValue", f"{instance_type['InstanceType']} cannot run an {arch} image.")
    if arch != host_arch():
        raise Refusal("UnsupportedOperation", f"This machine is {host_arch()}, and cannot run an {arch} image.")
    return image


def _ebs(mappings: list[Json], device: str) -> Json:
    for mapping in mappings:
        if mapping["DeviceName"] == device:
            return dict(mapping.get("Ebs", {}))
    return {}


def _disk(call: Call, image: Resource) -> Json:
    """The root disk: the image's, with the request's changes."""
    root = image.data["RootDeviceName"]
    own = _ebs(image.data["BlockDeviceMappings"], root)
    asked = _ebs(call.args.get("BlockDeviceMappings", []), root)
    disk = {"VolumeSize": 8, **own, **asked}
    size = disk["VolumeSize"]
    if size < own.get("VolumeSize", 0):
        raise Refusal("InvalidBlockDeviceMapping", f"Volume of size {size}GB is smaller than its snapshot")
    if "KmsKeyId" in asked and not asked.get("Encrypted"):
        raise Refusal("InvalidParameterDependency", "KmsKeyId needs Encrypted.")
    _check_speed(disk, asked)
    snapshot = root_snapshot(call.store, image)
    if snapshot and snapshot.data["Encrypted"]:
        disk = {"KmsKeyId": snapshot.data["KmsKeyId"], **disk, "Encrypted": True}
    if encryption.is_default(call):
        disk["Encrypted"] = True
    return disk


def _check_speed(disk: Json, asked: Json) -> None:
    size = disk["VolumeSize"]
    volume_type = disk.get("VolumeType", "gp3")
    if volume_type == "gp3":
        iops = disk.get("Iops") or 3000
        if not 3000 <= iops <= max(3000, min(80000, 500 * size)):
            raise Refusal("InvalidParameterValue", f"{iops} IOPS is outside the range of a {size} GiB gp3 volume.")
        if not 125 <= disk.get("Throughput", 125) <= min(2000, iops / 4):
            raise Refusal("InvalidParameterValue", "gp3 throughput is 125 to 2000 MiB/s, and 0.25 per IOPS.")
    if volume_type == "io2" and ("Throughput" in asked or not 100 <= disk.get("Iops", 0) <= 1000 * size):
        raise _invalid("io2 needs 100 to 1000 IOPS per GiB, and takes no throughput.")


def _slot(interface: Json) -> tuple[int, int]:
    """An interface's network card and device index."""
    return interface.get("NetworkCardIndex", 0), interface.get("DeviceIndex", 0)


def _interfaces(call: Call, instance_type: Json) -> list[Json]:
    """The instance's network interfaces, the primary first."""
    args = call.args
    given = args.get("NetworkInterfaces")
    if not given:
        named = [call.require_named("security-group", "GroupName", name).id for name in args.get("SecurityGroups", [])]
        return [{"SubnetId": args.get("SubnetId"), "Groups": args.get("SecurityGroupIds", []) + named}]
    if any(name in args for name in ("SubnetId", "SecurityGroupIds", "SecurityGroups")):
        raise _invalid("Network interfaces and an instance-level subnet or security group exclude each other.")
    slots = {_slot(interface) for interface in given}
    if len(slots) < len(given) or _PRIMARY not in slots:
        raise _invalid("Each interface needs a card and device index of its own, and one must be primary.")
    if len(given) > 1 and any(interface.get("AssociatePublicIpAddress") for interface in given):
        raise _invalid("The associatePublicIPAddress parameter cannot be used with multiple interfaces.")
    _check_cards(given, instance_type)
    return sorted(given, key=_slot)


def _check_cards(interfaces: list[Json], instance_type: Json) -> None:
    name = instance_type["InstanceType"]
    info = instance_type["NetworkInfo"]
    cards = {card["NetworkCardIndex"]: card for card in info["NetworkCards"]}
    efas = 0
    for interface in interfaces:
        card, device = _slot(interface)
        kind = interface.get("InterfaceType", "interface")
        if not _card_takes(cards.get(card), kind) or (kind == "efa-only" and (card, device) == _PRIMARY):
            raise _invalid(f"{name} takes no {kind} at card {card}, device {device}.")
        if kind.startswith("efa"):
            efas += 1
    if efas > info.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0):
        raise _invalid(f"{name} cannot have {efas} EFA interfaces.")


def _card_takes(card: Json | None, kind: str) -> bool:
    if card is None:
        return False
    offered = card.get("InterfaceTypes")
    return not offered or kind in offered


def _placement(call: Call, subnet: Resource, market: str | None) -> Json:
    asked = call.args.get("Placement", {})
    zone = subnet.data["AvailabilityZone"]
    if asked.get("AvailabilityZone") not in (None, "", zone):
        raise Refusal("InvalidParameterValue", f"Subnet {subnet.id} is in the availability zone {zone}")
    if name := asked.get("GroupName"):
        call.require_named("placement-group", "GroupName", name)
        if market == "capacity-block":
            raise _invalid("A capacity block cannot be used with a placement group.")
        if any(member.data["Placement"]["AvailabilityZone"] != zone for member in network.members(call, name)):
            raise Refusal("InvalidParameterValue", f"Placement group {name} is in another zone.")
    return {"AvailabilityZone": zone, "GroupName": name or "", "Tenancy": "default"}


def launch(call: Call) -> list[Resource]:
    """Start the instances that a request asks for. A repeated client token gives the first request's instances."""
    token = call.args.get("ClientToken", "")
    digest = hashlib.sha256(json.dumps(call.args, sort_keys=True).encode()).hexdigest()
    earlier = [instance for instance in call.mine("instance") if token and instance.data["ClientToken"] == token]
    if earlier:
        if earlier[0].private["request"] != digest:
            raise Refusal("IdempotentParameterMismatch", "The client token was used with other arguments.")
        return earlier

    request = _check(call, digest)
    host.require(host.instance_problems())
    reservation = new_id("r")
    instances = []
    for index, address in enumerate(call.machines.free_addresses()[: request.count]):
        instance = _create_instance(call, request, reservation, index, address)
        call.machines.start(instance)
        instances.append(instance)
    return instances


def _check(call: Call, digest: str) -> _Request:
    args = call.args
    if len(args.get("ClientToken", "")) > 64 or len(base64.b64decode(args.get("UserData", ""))) > 16384:
        raise Refusal("InvalidParameterValue", "A client token has 64 characters at most, and user data 16 KB.")
    instance_type = call.offerings.instance_type(call.caller.region, args.get("InstanceType", "m1.small"))
    image = bootable_image(call, instance_type)
    interfaces = _interfaces(call, instance_type)
    disk = _disk(call, image)
    mappings = args.get("BlockDeviceMappings", [])
    initialization.check_launch(mappings, image.data["BlockDeviceMappings"], args.get("MinCount", 1))
    data_disks = data_volumes.with_changes(image.data["BlockDeviceMappings"], mappings, image.data["RootDeviceName"])
    for data_disk in data_disks.values():
        _check_speed(data_disk, data_disk)
    primary = interfaces[0]
    subnet = network.subnet_for(call, primary.get("SubnetId"), args.get("Placement", {}).get("AvailabilityZone"))
    groups = network.groups_for(call, primary.get("Groups", []), subnet.data["VpcId"])
    market = args.get("InstanceMarketOptions", {}).get("MarketType")
    if target := args.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget"):
        raise Refusal("InvalidCapacityReservationId.NotFound", f"The local cloud has no reservation {target}.")
    placement = _placement(call, subnet, market)
    public_keys = []
    if args.get("KeyName"):
        public_keys.append(call.require_named("key-pair", "KeyName", args["KeyName"]).data["PublicKey"])
    count = min(args.get("MaxCount", 1), MOST_INSTANCES - len(call.machines.live()))
    if count < args.get("MinCount", 1):
        raise Refusal("InstanceLimitExceeded", f"The local cloud holds at most {MOST_INSTANCES} instances.")
    return _Request(
        digest=digest,
        count=count,
        instance_type=instance_type["InstanceType"],
        image=image,
        disk=disk,
        data_disks=data_disks,
        interfaces=interfaces,
        subnet=subnet,
        groups=groups,
        market=market,
        placement=placement,
        public_keys=public_keys,
    )


def _gets_public_address(request: _Request) -> bool:
    if len(request.interfaces) > 1:
        return False
    return bool(request.interfaces[0].get("AssociatePublicIpAddress", request.subnet.data["MapPublicIpOnLaunch"]))


def _create_instance(call: Call, request: _Request, reservation: str, index: int, address: str) -> Resource:
    """Store a pending instance, with its volume and its spot request."""
    args = call.args
    image = request.image
    root = call.create("volume", {**volume(request.disk), "AvailabilityZone": request.placement["AvailabilityZone"]})
    spot_request_id = None
    if request.market == "spot":
        spot_request_id = call.create("spot-instances-request", {}).id
    ebs = {"VolumeId": root.id, "DeleteOnTermination": request.disk.get("DeleteOnTermination")}
    data = {
        **{name: image.data[name] for name in ("ImageId", "Architecture", "EnaSupport", "RootDeviceName")},
        "InstanceType": request.instance_type,
        "State": {"Code": 0, "Name": "pending"},
        "AmiLaunchIndex": index,
        "ClientToken": args.get("ClientToken", ""),
        "KeyName": args.get("KeyName"),
        "LaunchTime": timestamp(),
        "InstanceLifecycle": request.market,
        "SpotInstanceRequestId": spot_request_id,
        "Placement": request.placement,
        "VpcId": request.subnet.data["VpcId"],
        "SubnetId": request.subnet.id,
        "PrivateIpAddress": address,
        "PrivateDnsName": address,
        "SecurityGroups": request.groups,
        "NetworkInterfaces": [_shown(interface, request.subnet, request.groups) for interface in request.interfaces],
        "RootDeviceType": "ebs",
        "MetadataOptions": args.get("MetadataOptions", {}),
        "BlockDeviceMappings": [{"DeviceName": image.data["RootDeviceName"], "Ebs": ebs}],
    }
    snapshot = root_snapshot(call.store, image)
    instance = call.create(
        "instance",
        data,
        request=request.digest,
        reservation=reservation,
        layers=snapshot.private["layers"] if snapshot else [],
        disk=request.disk,
        hostname="ip-" + address.replace(".", "-"),
        public=_gets_public_address(request),
        public_keys=request.public_keys,
        user_data=args.get("UserData", ""),
        shutdown="terminate" if request.market else args.get("InstanceInitiatedShutdownBehavior", "stop"),
    )
    root.data["Attachments"] = [{"InstanceId": instance.id, "Device": image.data["RootDeviceName"]}]
    call.store.save(root)
    for device, disk in request.data_disks.items():
        data_volumes.attach(call, instance, device, disk, volume(disk))
    return instance


def volume(disk: Json) -> Json:
    """A disk as DescribeVolumes shows it while it is attached."""
    names = ("VolumeType", "Iops", "Throughput", "KmsKeyId", "Encrypted", initialization.RATE)
    same = {name: disk.get(name) for name in names}
    return {**same, "Size": disk["VolumeSize"], "State": "in-use"}


def _shown(interface: Json, subnet: Resource, groups: list[Json]) -> Json:
    return {
        "NetworkInterfaceId": new_id("eni"),
        "InterfaceType": interface.get("InterfaceType", "interface"),
        "SubnetId": subnet.id,
        "Groups": groups,
        "Attachment": {name: interface.get(name, 0) for name in ("NetworkCardIndex", "DeviceIndex")},
    }
