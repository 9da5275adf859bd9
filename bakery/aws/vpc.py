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
ADDRESS_QUOTA = "L-0263D0A3"
_FEWER_ADDRESSES = 'Raise that quota, or use a `subnet` with a NAT route and ssh = "private" or "session_manager".'


def zones(cloud: aws.Cloud) -> list[str]:
    listed = cloud.ec2.describe_availability_zones()["AvailabilityZones"]
    return sorted(
        zone["ZoneName"] for zone in listed if zone.get("ZoneType", "availability-zone") == "availability-zone"
    )


def _ours(cloud: aws.Cloud) -> str:
    """A lost reply or a racing launch may have made two, and EC2 lists them in no fixed order."""
    if found := [vpc["VpcId"] for vpc in cloud.pages("ec2", "describe_vpcs", "Vpcs", Filters=aws.filters(_OURS))]:
        return str(min(found))
    progress.note(f"{cloud.region} has no default VPC, so bakery makes one of its own.")
    made = cloud.ec2.create_vpc(CidrBlock="10.77.0.0/16", TagSpecifications=tags.specifications(_MARKS, "vpc"))
    return str(made["Vpc"]["VpcId"])


def _gateway(cloud: aws.Cloud, vpc_id: str) -> str:
    if attached := network.first(
        cloud, "describe_internet_gateways", "InternetGateways", {"attachment.vpc-id": vpc_id}
    ):
        return str(attached["InternetGatewayId"])
    ours = cloud.pages("ec2", "describe_internet_gateways", "InternetGateways", Filters=aws.filters(_OURS))
    marks = tags.specifications(_MARKS, "internet-gateway")
    spare = next((gateway for gateway in ours if not gateway.get("Attachments")), None)
    id = (spare or cloud.ec2.create_internet_gateway(TagSpecifications=marks)["InternetGateway"])["InternetGatewayId"]
    with aws.tolerating("Resource.AlreadyAssociated"):
        lag.retrying(cloud, lambda: cloud.ec2.attach_internet_gateway(VpcId=vpc_id, InternetGatewayId=id))
    return str(id)


def ensure(cloud: aws.Cloud) -> list[Subnet]:
    """A public subnet in each zone. It costs nothing and stays for the next cluster; a run cut short is finished."""
    ec2, vpc_id = cloud.ec2, _ours(cloud)
    here = {"VpcId": vpc_id}
    lag.retrying(cloud, lambda: ec2.modify_vpc_attribute(**here, EnableDnsHostnames={"Value": True}))
    way = {"DestinationCidrBlock": "0.0.0.0/0", "GatewayId": _gateway(cloud, vpc_id)}

    # Not the VPC's main table: that has no tag, and a policy could not tell it from other people's.
    table = network.first(cloud, "describe_route_tables", "RouteTables", _OURS | {"vpc-id": vpc_id})
    marks = tags.specifications(_MARKS, "route-table")
    table = table or lag.retrying(cloud, lambda: ec2.create_route_table(**here, TagSpecifications=marks))["RouteTable"]
    routes = {"RouteTableId": table["RouteTableId"]}
    with aws.tolerating("RouteAlreadyExists"):
        lag.retrying(cloud, lambda: ec2.create_route(**routes, **way))

    subnets = network.find_subnets(cloud, {"vpc-id": vpc_id})
    for zone in sorted(set(zones(cloud)) - {subnet.zone for subnet in subnets}):
        block = {"CidrBlock": f"10.77.{16 * (ord(zone[-1]) - ord('a'))}.0/20", "AvailabilityZone": zone}
        marks = tags.specifications(_MARKS, "subnet")
        made = lag.retrying(cloud, partial(ec2.create_subnet, **here, **block, TagSpecifications=marks))
        subnets.append(Subnet.of(made["Subnet"]))
    for subnet_id in {subnet.id for subnet in subnets} - {a.get("SubnetId") for a in table.get("Associations", [])}:
        with aws.tolerating("Resource.AlreadyAssociated"):
            lag.retrying(cloud, partial(ec2.associate_route_table, **routes, SubnetId=subnet_id))
    return sorted(subnets, key=lambda subnet: subnet.zone)


def _main_table(cloud: aws.Cloud, vpc_id: str) -> Json:
    wanted = {"vpc-id": vpc_id, "association.main": "true"}
    return network.first(cloud, "describe_route_tables", "RouteTables", wanted) or {}


def way_out(cloud: aws.Cloud, subnet: Subnet) -> str | None:
    """`gateway`, which needs a public address; `nat`, for any other default route; or None."""
    own = network.first(cloud, "describe_route_tables", "RouteTables", {"association.subnet-id": subnet.id})
    for route in (own or _main_table(cloud, subnet.vpc_id)).get("Routes", []):
        if route.get("DestinationCidrBlock") == "0.0.0.0/0" and route.get("State") != "blackhole":
            return "gateway" if route.get("GatewayId", "").startswith("igw-") else "nat"
    return None


def require_way_out(cloud: aws.Cloud, subnet: Subnet, public: bool) -> bool:
    """Whether nodes there need public addresses, to be reached or to reach out."""
    way = lag.until(cloud, lambda: way_out(cloud, subnet), expected=False)  # its route may be brand new
    if public and way != "gateway":
        remedy = 'Choose a public `subnet`, or set ssh = "private" or "session_manager".'
        raise BadInput(f"{subnet.id} has no route to an internet gateway, so SSH could not get in.", remedy)
    if way is None:
        raise BadInput(f"{subnet.id} has no route out.", "Give it a NAT route, or choose another `subnet`.")
    return way == "gateway"


def quota(cloud: aws.Cloud, code: str) -> int:
    return int(cloud.client("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"])


def require_addresses(cloud: aws.Cloud, needed: int) -> None:
    try:
        most = quota(cloud, ADDRESS_QUOTA)
    except aws.ClientError:
        attributes = cloud.ec2.describe_account_attributes()["AccountAttributes"]
        values = next(a["AttributeValues"] for a in attributes if a["AttributeName"] == "vpc-max-elastic-ips")
        most = int(values[0]["AttributeValue"])
    for _ in lag.looks(cloud):  # addresses that were just released may still be listed
        free = most - len(cloud.ec2.describe_addresses()["Addresses"])
        if needed <= free:
            return
    cause = f"Nodes with several interfaces need {needed} Elastic IPs, and {max(free, 0)} of {most} are free."
    raise NoCapacity(cause, _FEWER_ADDRESSES)


def allocate_address(cloud: aws.Cloud, marks: dict[str, str]) -> str:
    try:
        address = cloud.ec2.allocate_address(Domain="vpc", TagSpecifications=tags.specifications(marks, "elastic-ip"))
    except aws.ClientError as error:
        if aws.code(error) != "AddressLimitExceeded":
            raise
        cause = "Nodes with several interfaces need Elastic IPs, and none is free: AddressLimitExceeded."
        raise NoCapacity(cause, _FEWER_ADDRESSES) from error
    return str(address["AllocationId"])


def attach_address(cloud: aws.Cloud, instance: Json, allocation_id: str) -> None:
    primary = next(
        interface["NetworkInterfaceId"]
        for interface in instance["NetworkInterfaces"]
        if (interface["Attachment"].get("NetworkCardIndex", 0), interface["Attachment"]["DeviceIndex"]) == (0, 0)
    )
    lag.retrying(cloud, lambda: cloud.ec2.associate_address(AllocationId=allocation_id, NetworkInterfaceId=primary))
