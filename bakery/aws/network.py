"""Where instances go, and who may reach them."""

import ipaddress
import socket
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

from bakery import aws
from bakery.aws import lag
from bakery.core import waiting
from bakery.core.errors import BadInput, BakeryError, NoCapacity
from bakery.core.files import Json

if TYPE_CHECKING:
    from types_boto3_ec2.literals import InstanceTypeType
    from types_boto3_ec2.type_defs import IpPermissionTypeDef, TagSpecificationTypeDef

_ADDRESS_ECHO = "https://checkip.amazonaws.com"


@dataclass(frozen=True)
class Subnet:
    """A subnet, with its VPC, zone and block of addresses."""

    id: str
    vpc_id: str
    zone: str
    cidr: str

    @classmethod
    def of(cls, raw: Json) -> "Subnet":
        return cls(raw["SubnetId"], raw["VpcId"], raw["AvailabilityZone"], raw["CidrBlock"])


def find_subnets(cloud: aws.Cloud, wanted: dict[str, str]) -> list[Subnet]:
    """The subnets that pass these filters, in the order of their zones."""
    found = cloud.pages("ec2", "describe_subnets", "Subnets", Filters=aws.filters(wanted))
    return sorted(map(Subnet.of, found), key=lambda subnet: subnet.zone)


def own_subnets(cloud: aws.Cloud) -> list[Subnet]:
    """The subnets to launch in: the one in the settings, or else the default VPC's."""
    chosen = cloud.settings.subnet
    if not chosen:
        return find_subnets(cloud, {"default-for-az": "true"})
    if found := find_subnets(cloud, {"subnet-id": chosen}):
        return found
    if cloud.is_local:
        raise BadInput(f"The local cloud has no {chosen}.", 'Add subnet = "" under [local] in bakery.toml.')
    raise BadInput(f"There is no {chosen} in {cloud.region}.", "Correct the `subnet` setting or the region.")


def require_subnets(cloud: aws.Cloud) -> list[Subnet]:
    """The subnets to launch in. Raises if there are none."""
    if subnets := own_subnets(cloud):
        return subnets
    remedy = "Set `subnet` in bakery.toml, or run `aws ec2 create-default-vpc`."
    raise BakeryError(f"{cloud.region} has no default VPC.", remedy)


def any_type(instance_type: str) -> "InstanceTypeType":
    """The name, as boto3's stubs want it. They list the types of their day, but EC2 takes newer ones too."""
    return cast("InstanceTypeType", instance_type)


def describe_type(cloud: aws.Cloud, instance_type: str) -> Json:
    """An instance type's entry in DescribeInstanceTypes."""
    with aws.tolerating("InvalidInstanceType"):
        found = cloud.ec2.describe_instance_types(InstanceTypes=[any_type(instance_type)])["InstanceTypes"]
        if found:
            return dict(found[0])
    raise BadInput(f"{cloud.region} has no instance type {instance_type}.", "Correct the type or the region.")


def offering(cloud: aws.Cloud, subnets: list[Subnet], instance_type: str) -> list[Subnet]:
    """The subnets whose zone offers the instance type. Raises if there are none."""
    offers = cloud.pages(
        "ec2",
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        Filters=aws.filters({"instance-type": instance_type}),
    )
    zones = {offer["Location"] for offer in offers}
    if usable := [subnet for subnet in subnets if subnet.zone in zones]:
        return usable
    describe_type(cloud, instance_type)  # raises a better error if the region has no such type
    remedy = f"It is offered in {', '.join(sorted(zones))}." if zones else "Choose another type or region."
    raise NoCapacity(f"{instance_type} is not offered in {', '.join(s.zone for s in subnets)}.", remedy)


def ssh_sources(cloud: aws.Cloud, subnet: Subnet) -> list[str]:
    """The addresses to which the SSH port opens."""
    settings = cloud.settings
    if cloud.is_local:
        return sorted({*settings.ssh_cidrs, "127.0.0.1/32"})
    if settings.ssh == "session_manager":
        return []
    if settings.ssh_cidrs:
        return list(settings.ssh_cidrs)
    own_address = _own_address(subnet, private=settings.ssh == "private")
    return [f"{own_address}/32"]


def _own_address(subnet: Subnet, private: bool) -> ipaddress.IPv4Address:
    """This machine's address, as the subnet or as the internet sees it."""
    import requests

    try:
        if private:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                probe.connect((str(ipaddress.ip_network(subnet.cidr)[1]), 22))  # picks a route; sends nothing
                return ipaddress.IPv4Address(probe.getsockname()[0])
        with requests.Session() as session:
            session.trust_env = False  # SSH does not go through a proxy, so the proxy's address is no use
            return ipaddress.IPv4Address(session.get(_ADDRESS_ECHO, timeout=15).text.strip())
    except (OSError, ValueError) as error:
        remedy = "Set `ssh_cidrs` in bakery.toml to the addresses that SSH comes from."
        raise BakeryError("Cannot find out this machine's address.", remedy, str(error)) from error


def first(cloud: aws.Cloud, operation: str, key: str, wanted: dict[str, str]) -> Json | None:
    """The first item of an EC2 listing that passes these filters."""
    return next(cloud.pages("ec2", operation, key, Filters=aws.filters(wanted)), None)


def create_security_group(
    cloud: aws.Cloud, name: str, vpc_id: str, tag_specifications: "list[TagSpecificationTypeDef]"
) -> str:
    """Create a security group, and give its id. EC2 refuses a name that the VPC has already."""
    created = cloud.ec2.create_security_group(
        GroupName=name, Description="Made by bakery", VpcId=vpc_id, TagSpecifications=tag_specifications
    )
    return created["GroupId"]


def security_group(
    cloud: aws.Cloud, name: str, vpc_id: str, tag_specifications: "list[TagSpecificationTypeDef]"
) -> str:
    """Create a security group, or find the one that an earlier try made, and give its id."""
    with aws.tolerating("InvalidGroup.Duplicate"):
        return create_security_group(cloud, name, vpc_id, tag_specifications)
    listed = partial(first, cloud, "describe_security_groups", "SecurityGroups", {"group-name": name, "vpc-id": vpc_id})
    return str(waiting.wait_for(listed, f"the security group {name} to be listed", 120)["GroupId"])


def allow(cloud: aws.Cloud, group_id: str, rule: "IpPermissionTypeDef", *, outbound: bool = False) -> None:
    """Add a rule to a security group, unless it has it already."""
    authorize = cloud.ec2.authorize_security_group_egress if outbound else cloud.ec2.authorize_security_group_ingress
    with aws.tolerating("InvalidPermission.Duplicate"):
        lag.retrying(cloud, lambda: authorize(GroupId=group_id, IpPermissions=[rule]))


def allow_port(cloud: aws.Cloud, group_id: str, port: int, cidr: str) -> None:
    """Open one of a security group's TCP ports to a block of addresses."""
    allow(cloud, group_id, {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": cidr}]})


def allow_ssh(cloud: aws.Cloud, group_id: str, subnet: Subnet) -> None:
    """Open a security group's SSH port to this machine, or to the addresses in the settings."""
    for cidr in ssh_sources(cloud, subnet):
        allow_port(cloud, group_id, 22, cidr)


def route(cloud: aws.Cloud) -> str:
    """The way by which SSH reaches instances: `public`, `private` or `session_manager`."""
    # The local cloud has no Session Manager, and Packer would look for it on AWS.
    if cloud.is_local and cloud.settings.ssh == "session_manager":
        return "public"
    return cloud.settings.ssh
