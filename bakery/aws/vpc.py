"""A VPC of our own where the account has no default one, and the ways out of a subnet."""

from functools import partial

from bakery import aws
from bakery.aws import lag, network, tags
from bakery.aws.network import Subnet
from bakery.core import progress
from bakery.core.errors import BadInput, NoCapacity
from bakery.core.files import Json

_MARKS = {tags.ROLE: "network", "Name": "bakery"}
_OURS = {f"tag:{tags.ROLE}": "network"}
_ANYWHERE = "0.0.0.0/0"
ADDRESS_QUOTA = "L-0263D0A3"
_FEWER_ADDRESSES = 'Raise that quota, or use a `subnet` with a NAT route and ssh = "private" or "session_manager".'


def zones(cloud: aws.Cloud) -> list[str]:
    """The region's availability zones, without local and Wavelength zones."""
    listed = cloud.ec2.describe_availability_zones()["AvailabilityZones"]
    return sorted(
        zone["ZoneName"] for zone in listed if zone.get("ZoneType", "availability-zone") == "availability-zone"
    )


def ensure(cloud: aws.Cloud) -> list[Subnet]:
    """Make our VPC, with a public subnet in each zone, or finish one that was cut short.

    It costs nothing, and stays for the next cluster.
    """
    ec2 = cloud.ec2
    vpc_id = _ensure_vpc(cloud)
    lag.retrying(cloud, lambda: ec2.modify_vpc_attribute(VpcId=vpc_id, EnableDnsHostnames={"Value": True}))
    gateway_id = _ensure_gateway(cloud, vpc_id)
    table = _ensure_route_table(cloud, vpc_id, gateway_id)
    subnets = _ensure_subnets(cloud, vpc_id)
    associated = {association.get("SubnetId") for association in table.get("Associations", [])}
    for subnet in subnets:
        if subnet.id not in associated:
            associate = partial(ec2.associate_route_table, RouteTableId=table["RouteTableId"], SubnetId=subnet.id)
            with aws.tolerating("Resource.AlreadyAssociated"):
                lag.retrying(cloud, associate)
    return subnets


def _ensure_vpc(cloud: aws.Cloud) -> str:
    found = [vpc["VpcId"] for vpc in cloud.pages("ec2", "describe_vpcs", "Vpcs", Filters=aws.filters(_OURS))]
    if found:
        # A lost reply or a racing launch may have made two, and EC2 lists them in no fixed order.
        return str(min(found))
    progress.note(f"{cloud.region} has no default VPC, so bakery makes one of its own.")
    made = cloud.ec2.create_vpc(CidrBlock="10.77.0.0/16", TagSpecifications=tags.specifications(_MARKS, "vpc"))
    return made["Vpc"]["VpcId"]


def _ensure_gateway(cloud: aws.Cloud, vpc_id: str) -> str:
    attached = network.first(cloud, "describe_internet_gateways", "InternetGateways", {"attachment.vpc-id": vpc_id})
    if attached:
        return str(attached["InternetGatewayId"])
    gateway_id = _unattached_gateway(cloud)
    with aws.tolerating("Resource.AlreadyAssociated"):
        lag.retrying(cloud, lambda: cloud.ec2.attach_internet_gateway(VpcId=vpc_id, InternetGatewayId=gateway_id))
    return gateway_id


def _unattached_gateway(cloud: aws.Cloud) -> str:
    """The id of the gateway that an earlier try made and did not attach, or else of a new one."""
    for gateway in cloud.pages("ec2", "describe_internet_gateways", "InternetGateways", Filters=aws.filters(_OURS)):
        if not gateway.get("Attachments"):
            return str(gateway["InternetGatewayId"])
    made = cloud.ec2.create_internet_gateway(TagSpecifications=tags.specifications(_MARKS, "internet-gateway"))
    return made["InternetGateway"]["InternetGatewayId"]


def _ensure_route_table(cloud: aws.Cloud, vpc_id: str, gateway_id: str) -> Json:
    # Not the VPC's main table: that has no tag, and a policy could not tell it from other people's.
    table = network.first(cloud, "describe_route_tables", "RouteTables", _OURS | {"vpc-id": vpc_id})
    if table is None:
        marks = tags.specifications(_MARKS, "route-table")
        made = lag.retrying(cloud, lambda: cloud.ec2.create_route_table(VpcId=vpc_id, TagSpecifications=marks))
        table = dict(made["RouteTable"])
    create_route = partial(
        cloud.ec2.create_route, RouteTableId=table["RouteTableId"], DestinationCidrBlock=_ANYWHERE, GatewayId=gateway_id
    )
    with aws.tolerating("RouteAlreadyExists"):
        lag.retrying(cloud, create_route)
    return table


def _ensure_subnets(cloud: aws.Cloud, vpc_id: str) -> list[Subnet]:
    subnets = network.find_subnets(cloud, {"vpc-id": vpc_id})
    zones_without = set(zones(cloud)) - {subnet.zone for subnet in subnets}
    for zone in sorted(zones_without):
        zone_number = ord(zone[-1]) - ord("a")
        create = partial(
            cloud.ec2.create_subnet,
            VpcId=vpc_id,
            CidrBlock=f"10.77.{16 * zone_number}.0/20",
            AvailabilityZone=zone,
            TagSpecifications=tags.specifications(_MARKS, "subnet"),
        )
        made = lag.retrying(cloud, create)
        subnets.append(Subnet.of(dict(made["Subnet"])))
    return sorted(subnets, key=lambda subnet: subnet.zone)


def _routes(cloud: aws.Cloud, subnet: Subnet) -> list[Json]:
    """The routes of the subnet's own table, or else of its VPC's main one."""
    table = network.first(cloud, "describe_route_tables", "RouteTables", {"association.subnet-id": subnet.id})
    if table is None:
        main = {"vpc-id": subnet.vpc_id, "association.main": "true"}
        table = network.first(cloud, "describe_route_tables", "RouteTables", main)
    return table.get("Routes", []) if table else []


def way_out(cloud: aws.Cloud, subnet: Subnet) -> str | None:
    """The subnet's default route: `gateway`, which needs a public address, `nat` for any other kind, or None."""
    for route in _routes(cloud, subnet):
        if route.get("DestinationCidrBlock") == _ANYWHERE and route.get("State") != "blackhole":
            return "gateway" if route.get("GatewayId", "").startswith("igw-") else "nat"
    return None


def require_way_out(cloud: aws.Cloud, subnet: Subnet, public: bool) -> bool:
    """Raise unless the subnet leads out. Says whether nodes there need public addresses to be reached or get out."""
    way = lag.until(cloud, lambda: way_out(cloud, subnet), expected=False)  # its route may be brand new
    if public and way != "gateway":
        remedy = 'Choose a public `subnet`, or set ssh = "private" or "session_manager".'
        raise BadInput(f"{subnet.id} has no route to an internet gateway, so SSH could not get in.", remedy)
    if way is None:
        raise BadInput(f"{subnet.id} has no route out.", "Give it a NAT route, or choose another `subnet`.")
    return way == "gateway"


def quota(cloud: aws.Cloud, code: str) -> int:
    """The value of one of the account's EC2 quotas."""
    return int(cloud.client("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"])


def require_addresses(cloud: aws.Cloud, needed: int) -> None:
    """Raise unless the account's quota leaves this many Elastic IPs free."""
    try:
        most = quota(cloud, ADDRESS_QUOTA)
    except aws.ClientError:
        attributes = cloud.ec2.describe_account_attributes()["AccountAttributes"]
        values = {attribute["AttributeName"]: attribute["AttributeValues"] for attribute in attributes}
        most = int(values["vpc-max-elastic-ips"][0]["AttributeValue"])
    for _ in lag.looks(cloud):  # addresses that were just released may still be listed
        free = most - len(cloud.ec2.describe_addresses()["Addresses"])
        if needed <= free:
            return
    cause = f"Nodes with several interfaces need {needed} Elastic IPs, and {max(free, 0)} of {most} are free."
    raise NoCapacity(cause, _FEWER_ADDRESSES)


def allocate_address(cloud: aws.Cloud, marks: dict[str, str]) -> str:
    """Allocate an Elastic IP with these tags, and give its allocation's id."""
    try:
        address = cloud.ec2.allocate_address(Domain="vpc", TagSpecifications=tags.specifications(marks, "elastic-ip"))
    except aws.ClientError as error:
        if aws.code(error) != "AddressLimitExceeded":
            raise
        cause = "Nodes with several interfaces need Elastic IPs, and none is free: AddressLimitExceeded."
        raise NoCapacity(cause, _FEWER_ADDRESSES) from error
    return address["AllocationId"]


def attach_address(cloud: aws.Cloud, instance: Json, allocation_id: str) -> None:
    """Give an Elastic IP to the instance's primary interface."""
    primary = next(
        interface["NetworkInterfaceId"]
        for interface in instance["NetworkInterfaces"]
        if interface["Attachment"].get("NetworkCardIndex", 0) == 0 and interface["Attachment"]["DeviceIndex"] == 0
    )
    lag.retrying(cloud, lambda: cloud.ec2.associate_address(AllocationId=allocation_id, NetworkInterfaceId=primary))
