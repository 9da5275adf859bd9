"""The RunInstances request for one group of a cluster. No calls are made here.

An `ec2_type` is an instance type's entry in DescribeInstanceTypes.
"""

from dataclasses import dataclass
from typing import NamedTuple

from bakery.aws import deadline, instances, tags, warm_rate
from bakery.catalog import tables
from bakery.cluster.model import ClusterSpec, Group
from bakery.core.errors import BadInput
from bakery.core.files import Json

# The second hop lets a container on the node reach its credentials.
METADATA_OPTIONS = {"HttpTokens": "required", "HttpPutResponseHopLimit": 2}


@dataclass(frozen=True)
class Site:
    """Where the nodes go, and what was made for them there."""

    subnet_id: str
    security_group: str
    key_name: str
    placement_group: str | None
    public: bool  # whether the nodes need public addresses
    capacity_block: bool = False
    reserved_placement: Json | None = None  # RunInstances' `Placement`, for a reservation that is in a group
    warm_rate: int | None = None  # in MiB/s


class Interface(NamedTuple):
    """One network interface of a node."""

    card: int
    device_index: int
    kind: str  # `interface`, `efa` or `efa-only`


def interface_layout(ec2_type: Json) -> list[Interface]:
    """The interfaces that give a node of this type all its EFA devices."""
    if efa_count(ec2_type) == 1:  # a lone interface can have a public address
        return [Interface(0, 0, "efa")]
    return efa_only_layout(ec2_type)


def efa_only_layout(ec2_type: Json) -> list[Interface]:
    """A primary interface, and one for each EFA device. The primary takes a device only if its card has no room."""
    primary = Interface(0, 0, "interface")
    others = []
    for card in _efa_cards(ec2_type):
        if card != 0:
            others.append(Interface(card, 0, "efa-only"))
        elif _first_card_holds_one_interface(ec2_type):
            primary = Interface(0, 0, "efa")
        else:
            others.append(Interface(0, 1, "efa-only"))
    return [primary, *others]


def efa_count(ec2_type: Json) -> int:
    """The most EFA interfaces that a node of this type can have."""
    network = ec2_type["NetworkInfo"]
    if not network.get("EfaSupported"):
        return 0
    return int(network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0))


def _first_card_holds_one_interface(ec2_type: Json) -> bool:
    cards = {card["NetworkCardIndex"]: card for card in ec2_type["NetworkInfo"]["NetworkCards"]}
    return bool(cards[0].get("MaximumNetworkInterfaces") == 1)


def _efa_cards(ec2_type: Json) -> list[int]:
    efas = efa_count(ec2_type)
    if efas == 0:
        return []
    # DescribeInstanceTypes does not say when cards share devices, so the catalog names the ones to use then.
    known = tables.load().instance_type(ec2_type["InstanceType"])
    if known and known.efa_cards:
        return list(known.efa_cards)
    cards = sorted(card["NetworkCardIndex"] for card in ec2_type["NetworkInfo"]["NetworkCards"])
    # Where there are more cards than devices, it is the first that has none.
    return cards[-efas:]


def gpu_count(ec2_type: Json) -> int:
    return sum(gpu.get("Count", 0) for gpu in ec2_type.get("GpuInfo", {}).get("Gpus", []))


def run_instances(
    spec: ClusterSpec, group: Group, ec2_type: Json, image: Json, site: Site, marks: dict[str, str], grace: int
) -> Json:
    """The request for all nodes of the group, or none. `marks` are their tags, which hold their deadline."""
    disk = root_disk(image, spec.disk_gib)
    if site.warm_rate:
        disk["Ebs"][warm_rate.PARAMETER] = site.warm_rate
    request = {
        "ImageId": image["ImageId"],
        "InstanceType": ec2_type["InstanceType"],
        "MinCount": group.count,
        "MaxCount": group.count,
        "KeyName": site.key_name,
        "NetworkInterfaces": _interfaces_at(ec2_type, site),
        "BlockDeviceMappings": [disk],
        "UserData": deadline.combined(marks[tags.EXPIRES], spec.user_data, grace),
        "InstanceInitiatedShutdownBehavior": "terminate",
        "MetadataOptions": dict(METADATA_OPTIONS),
        "TagSpecifications": tags.specifications(marks, "instance", "volume", "network-interface"),
    }
    request |= instances.instance_profile(spec.instance_profile)
    if spec.spot:
        request |= instances.spot_market(spec.max_price)
    if site.capacity_block:
        request["InstanceMarketOptions"] = {"MarketType": "capacity-block"}

    strategies = ec2_type.get("PlacementGroupInfo", {}).get("SupportedStrategies", [])
    if site.reserved_placement:
        request["Placement"] = site.reserved_placement
    elif site.placement_group and "cluster" in strategies:
        request["Placement"] = {"GroupName": site.placement_group}
    if spec.capacity_reservation:
        target = {"CapacityReservationId": spec.capacity_reservation}
        request["CapacityReservationSpecification"] = {"CapacityReservationTarget": target}
    return request


def interfaces(ec2_type: Json) -> list[Json]:
    """The `NetworkInterfaces` of a launch or a launch template, without their subnet and groups."""
    return [
        {
            "NetworkCardIndex": interface.card,
            "DeviceIndex": interface.device_index,
            "InterfaceType": interface.kind,
            "DeleteOnTermination": True,
        }
        for interface in interface_layout(ec2_type)
    ]


def _interfaces_at(ec2_type: Json, site: Site) -> list[Json]:
    placed = [each | {"SubnetId": site.subnet_id, "Groups": [site.security_group]} for each in interfaces(ec2_type)]
    if site.public and len(placed) == 1:
        placed[0]["AssociatePublicIpAddress"] = True
    return placed


def root_ebs(image: Json) -> Json:
    """The `Ebs` of the image's root device."""
    mappings = {mapping["DeviceName"]: mapping for mapping in image["BlockDeviceMappings"]}
    return dict(mappings[image["RootDeviceName"]]["Ebs"])


def least_disk_gib(image: Json) -> int:
    """The size of the image's root disk."""
    return int(root_ebs(image)["VolumeSize"])


def root_disk(image: Json, asked_gib: int | None) -> Json:
    """The mapping of a node's root disk. Raises if the image needs a larger one."""
    least_gib = least_disk_gib(image)
    gib = least_gib if asked_gib is None else asked_gib
    if gib < least_gib:
        raise BadInput(f"The image needs a disk of {least_gib} GiB, not {gib}.", "Raise --disk.")
    return {"DeviceName": image["RootDeviceName"], "Ebs": {"VolumeSize": gib, "DeleteOnTermination": True}}
