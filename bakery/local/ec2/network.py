"""VPCs, subnets and routes. They are records only: every instance is on the cloud's one bridge."""

from dataclasses import replace

from bakery.core.files import Json
from bakery.local.ec2 import access
from bakery.local.ec2.call import Call, action
from bakery.local.machines import state
from bakery.local.protocol import Refusal
from bakery.local.store import Resource


def _new_vpc(call: Call, cidr: str, default: bool) -> Resource:
    vpc = call.create("vpc", {"CidrBlock": cidr, "IsDefault": default, "State": "available"})
    route = {"DestinationCidrBlock": cidr, "GatewayId": "local", "State": "active"}
    call.create("route-table", {"VpcId": vpc.id, "Routes": [route], "Associations": [{"Main": True}]})
    access.new_group(call, "default", "default VPC security group", vpc.id)
    return vpc


def _new_subnet(call: Call, vpc: Resource, cidr: str, zone: str, default: bool) -> Resource:
    data = {"VpcId": vpc.id, "CidrBlock": cidr, "AvailabilityZone": zone, "State": "available"}
    flags = {"DefaultForAz": default, "MapPublicIpOnLaunch": default}
    return call.create("subnet", {**data, **flags, "AvailableIpAddressCount": 4091})


def seed(call: Call) -> None:
    """Give the account its default VPC in this region, once."""
    marker = f"{call.caller.account}-{call.caller.region}"
    if call.store.get("region", marker):
        return
    call = replace(call, args={})
    zones = call.offerings.zones(call.caller.region)
    vpc = _new_vpc(call, "172.31.0.0/16", default=True)
    for index, zone in enumerate(zones):
        _new_subnet(call, vpc, f"172.31.{16 * index}.0/20", zone, default=True)
    gateway = call.create("internet-gateway", {"Attachments": [{"VpcId": vpc.id, "State": "available"}]})
    table = call.require_named("route-table", "VpcId", vpc.id)
    table.data["Routes"].append({"DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway.id, "State": "active"})
    call.store.save(table)
    call.store.add("region", marker, call.caller, {})


def subnet_for(call: Call, subnet_id: str | None, zone: str | None) -> Resource:
    """The subnet with this id, or else the default subnet of the zone, or of the first zone."""
    if subnet_id:
        return call.get("subnet", subnet_id)
    for subnet in sorted(call.mine("subnet"), key=lambda subnet: subnet.data["AvailabilityZone"]):
        if subnet.data["DefaultForAz"] and zone in (None, "", subnet.data["AvailabilityZone"]):
            return subnet
    raise Refusal("VPCIdNotSpecified", "No default subnet for this user and zone.")


def groups_for(call: Call, ids: list[str], vpc_id: str) -> list[Json]:
    """The security groups with these ids as an instance lists them, or else the VPC's default group."""
    own = [group for group in call.mine("security-group") if group.data["VpcId"] == vpc_id]
    if ids:
        groups = [call.get("security-group", group_id) for group_id in ids]
    else:
        groups = [group for group in own if group.data["GroupName"] == "default"]
    if any(group not in own for group in groups):
        raise Refusal("InvalidParameter", "The security group and the subnet belong to different networks.")
    return [{"GroupId": group.id, "GroupName": group.data["GroupName"]} for group in groups]


def members(call: Call, placement_group: str) -> list[Resource]:
    """The instances in a placement group that are not terminated."""
    live = (instance for instance in call.mine("instance") if state(instance) != "terminated")
    return [instance for instance in live if instance.data["Placement"]["GroupName"] == placement_group]


@action
def describe_vpcs(call: Call) -> Json:
    return call.listing("vpc", "Vpcs")


@action
def create_vpc(call: Call) -> Json:
    return {"Vpc": _new_vpc(call, call.need("CidrBlock"), default=False).data}


@action
def modify_vpc_attribute(call: Call) -> Json:
    vpc = call.get("vpc", call.need("VpcId"))
    vpc.private.update({name: value["Value"] for name, value in call.args.items() if name != "VpcId"})
    call.store.save(vpc)
    return {}


@action
def delete_vpc(call: Call) -> Json:
    vpc = call.get("vpc", call.need("VpcId"))
    attachments = [link for gateway in call.mine("internet-gateway") for link in gateway.data["Attachments"]]
    if any(link["VpcId"] == vpc.id for link in attachments) or call.named("subnet", "VpcId", vpc.id):
        raise Refusal("DependencyViolation", f"The vpc '{vpc.id}' has dependencies and cannot be deleted.")
    for resource in (*call.mine("route-table"), *call.mine("security-group"), vpc):
        if resource.data["VpcId"] == vpc.id:
            call.store.remove(resource)
    return {}


@action
def describe_subnets(call: Call) -> Json:
    return call.listing("subnet", "Subnets")


@action
def create_subnet(call: Call) -> Json:
    vpc = call.get("vpc", call.need("VpcId"))
    cidr = call.need("CidrBlock")
    zones = call.offerings.zones(call.caller.region)
    zone = call.args.get("AvailabilityZone", zones[0])
    if zone not in zones:
        raise Refusal("InvalidParameterValue", f"Value ({zone}) for parameter availabilityZone is invalid.")
    if any(other.data["VpcId"] == vpc.id and other.data["CidrBlock"] == cidr for other in call.mine("subnet")):
        raise Refusal("InvalidSubnet.Conflict", f"The CIDR '{cidr}' conflicts with another subnet")
    return {"Subnet": _new_subnet(call, vpc, cidr, zone, default=False).data}


@action
def modify_subnet_attribute(call: Call) -> Json:
    subnet = call.get("subnet", call.need("SubnetId"))
    subnet.data["MapPublicIpOnLaunch"] = call.need("MapPublicIpOnLaunch")["Value"]
    call.store.save(subnet)
    return {}


@action
def delete_subnet(call: Call) -> Json:
    subnet = call.get("subnet", call.need("SubnetId"))
    if any(found.data["SubnetId"] == subnet.id and state(found) != "terminated" for found in call.mine("instance")):
        raise Refusal("DependencyViolation", f"The subnet '{subnet.id}' has dependencies.")
    call.store.remove(subnet)
    return {}


@action
def describe_internet_gateways(call: Call) -> Json:
    return call.listing("internet-gateway", "InternetGateways")


@action
def create_internet_gateway(call: Call) -> Json:
    return {"InternetGateway": call.create("internet-gateway", {"Attachments": []}).data}


@action
def attach_internet_gateway(call: Call) -> Json:
    gateway = call.get("internet-gateway", call.need("InternetGatewayId"))
    if gateway.data["Attachments"]:
        raise Refusal("Resource.AlreadyAssociated", f"resource {gateway.id} is already attached")
    gateway.data["Attachments"] = [{"VpcId": call.get("vpc", call.need("VpcId")).id, "State": "available"}]
    call.store.save(gateway)
    return {}


@action
def detach_internet_gateway(call: Call) -> Json:
    gateway = call.get("internet-gateway", call.need("InternetGatewayId"))
    gateway.data["Attachments"] = []
    call.store.save(gateway)
    return {}


@action
def describe_route_tables(call: Call) -> Json:
    return call.listing("route-table", "RouteTables")


@action
def create_route_table(call: Call) -> Json:
    data = {"VpcId": call.get("vpc", call.need("VpcId")).id, "Routes": [], "Associations": []}
    return {"RouteTable": call.create("route-table", data).data}


@action
def associate_route_table(call: Call) -> Json:
    table = call.get("route-table", call.need("RouteTableId"))
    link = {"SubnetId": call.get("subnet", call.need("SubnetId")).id}
    if any(link in other.data["Associations"] for other in call.mine("route-table")):
        raise Refusal("Resource.AlreadyAssociated", "The subnet has a route table already.")
    table.data["Associations"].append(link)
    call.store.save(table)
    return {}


@action
def create_route(call: Call) -> Json:
    table = call.get("route-table", call.need("RouteTableId"))
    destination = call.need("DestinationCidrBlock")
    if any(route["DestinationCidrBlock"] == destination for route in table.data["Routes"]):
        raise Refusal("RouteAlreadyExists", f"The route identified by {destination} already exists.")
    target: Json = {name: call.args[name] for name in ("GatewayId", "NatGatewayId") if name in call.args}
    table.data["Routes"].append({"DestinationCidrBlock": destination, "State": "active", **target})
    call.store.save(table)
    return {"Return": True}


@action
def create_placement_group(call: Call) -> Json:
    name = call.need("GroupName")
    if call.named("placement-group", "GroupName", name):
        raise Refusal("InvalidPlacementGroup.Duplicate", f"The placement group '{name}' already exists.")
    data = {"GroupName": name, "Strategy": call.need("Strategy"), "State": "available"}
    return {"PlacementGroup": call.create("placement-group", data).data}


@action
def describe_placement_groups(call: Call) -> Json:
    return call.listing("placement-group", "PlacementGroups", call.by_names("placement-group", "GroupName"))


@action
def delete_placement_group(call: Call) -> Json:
    group = call.require_named("placement-group", "GroupName", call.need("GroupName"))
    if members(call, group.data["GroupName"]):
        raise Refusal("InvalidPlacementGroup.InUse", "The placement group is in use and may not be deleted.")
    call.store.remove(group)
    return {}
