"""The RunInstances request for one group of a cluster. No calls are made here."""

from dataclasses import dataclass

from bakery.aws import deadline, instances, tags
from bakery.cluster.model import ClusterSpec, Group
from bakery.core.errors import BadInput
from bakery.core.files import Json

# Its cards share devices in pairs, which DescribeInstanceTypes does not say.
_GB200_CARDS = [1, 5, 9, 13]


@dataclass(frozen=True)
class Site:
    subnet_id: str
    security_group: str
    key_name: str
    placement_group: str | None
    public: bool
    capacity_block: bool = False
    reserved_placement: Json | None = None  # RunInstances' `Placement`, for a reservation that is in a group


def interface_layout(kind: Json) -> list[tuple[int, int, str]]:
    """Card, device index and type of each interface, from an entry of DescribeInstanceTypes."""
    network = kind["NetworkInfo"]
    efas = network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0) if network.get("EfaSupported") else 0
    if efas <= 1:  # a lone interface can have a public address
        return [(0, 0, "efa" if efas else "interface")]
    # Where there are more cards than devices, it is the first that has none.
    cards = sorted(card["NetworkCardIndex"] for card in network["NetworkCards"])[-efas:]
    if kind["InstanceType"].startswith("p6e-gb200"):
        cards = _GB200_CARDS
    return [(0, 0, "interface"), *((card, int(card == 0), "efa-only") for card in cards)]


def gpus(kind: Json) -> int:
    return sum(gpu.get("Count", 0) for gpu in kind.get("GpuInfo", {}).get("Gpus", []))


def _disk(spec: ClusterSpec, image: Json) -> Json:
    root = image["RootDeviceName"]
    least = next(m["Ebs"]["VolumeSize"] for m in image["BlockDeviceMappings"] if m["DeviceName"] == root)
    if spec.disk_gib is not None and spec.disk_gib < least:
        raise BadInput(f"The image needs a disk of {least} GiB, not {spec.disk_gib}.", "Raise --disk.")
    return {"DeviceName": root, "Ebs": {"VolumeSize": spec.disk_gib or least, "DeleteOnTermination": True}}


def run_instances(spec: ClusterSpec, group: Group, kind: Json, image: Json, site: Site, marks: dict[str, str]) -> Json:
    interfaces: list[Json] = [
        {
            "NetworkCardIndex": card,
            "DeviceIndex": device,
            "InterfaceType": type_,
            "SubnetId": site.subnet_id,
            "Groups": [site.security_group],
            "DeleteOnTermination": True,
        }
        for card, device, type_ in interface_layout(kind)
    ]
    if site.public and len(interfaces) == 1:
        interfaces[0]["AssociatePublicIpAddress"] = True
    request = {
        "ImageId": image["ImageId"],
        "InstanceType": kind["InstanceType"],
        "MinCount": group.count,
        "MaxCount": group.count,
        "KeyName": site.key_name,
        "NetworkInterfaces": interfaces,
        "BlockDeviceMappings": [_disk(spec, image)],
        "UserData": deadline.combined(marks[tags.EXPIRES], spec.user_data),
        "InstanceInitiatedShutdownBehavior": "terminate",
        "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 2},
        "TagSpecifications": tags.specifications(marks, "instance", "volume", "network-interface"),
        **instances.instance_profile(spec.instance_profile),
        **(instances.spot_market(spec.max_price) if spec.spot else {}),
    }
    clusterable = "cluster" in kind.get("PlacementGroupInfo", {}).get("SupportedStrategies", [])
    if site.placement_group and clusterable:
        request["Placement"] = {"GroupName": site.placement_group}
    if site.reserved_placement:
        request["Placement"] = site.reserved_placement
    if spec.capacity_reservation:
        target = {"CapacityReservationId": spec.capacity_reservation}
        request["CapacityReservationSpecification"] = {"CapacityReservationTarget": target}
    if site.capacity_block:
        request["InstanceMarketOptions"] = {"MarketType": "capacity-block"}
    return request
