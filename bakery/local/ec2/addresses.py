"""Elastic IP addresses, which are loopback addresses here."""

from bakery.core.files import Json
from bakery.local.ec2.call import Call, action
from bakery.local.machines import loopback_address, state
from bakery.local.protocol import Refusal
from bakery.local.store import Resource, new_id

QUOTA = 5  # as in a new AWS account


@action
def describe_account_attributes(call: Call) -> Json:
    quota = {"AttributeName": "vpc-max-elastic-ips", "AttributeValues": [{"AttributeValue": QUOTA}]}
    return {"AccountAttributes": [quota]}


@action
def allocate_address(call: Call) -> Json:
    if len(call.mine("elastic-ip")) >= QUOTA:
        raise Refusal("AddressLimitExceeded", "The maximum number of addresses has been reached.")
    address = call.create("elastic-ip", {"PublicIp": loopback_address(), "Domain": "vpc"})
    return {name: address.data[name] for name in ("AllocationId", "PublicIp", "Domain")}


@action
def describe_addresses(call: Call) -> Json:
    return call.listing("elastic-ip", "Addresses")


def _instance(call: Call) -> Resource:
    if instance_id := call.args.get("InstanceId"):
        instance = call.get("instance", instance_id)
        if len(instance.data["NetworkInterfaces"]) > 1:
            raise Refusal("InvalidInstanceID", f"There are multiple interfaces attached to instance '{instance_id}'.")
        return instance
    for instance in call.mine("instance"):
        if instance.data["NetworkInterfaces"][0]["NetworkInterfaceId"] == call.need("NetworkInterfaceId"):
            return instance
    raise Refusal("InvalidNetworkInterfaceID.NotFound", "There is no such primary network interface.")


@action
def associate_address(call: Call) -> Json:
    address = call.get("elastic-ip", call.need("AllocationId"))
    instance = _instance(call)
    if state(instance) not in ("running", "stopped"):
        raise Refusal("IncorrectInstanceState", f"The instance '{instance.id}' is {state(instance)}.")
    if address.data.get("InstanceId", instance.id) != instance.id:
        raise Refusal("Resource.AlreadyAssociated", f"resource {address.id} is already associated")
    interface = instance.data["NetworkInterfaces"][0]["NetworkInterfaceId"]
    address.data.update(InstanceId=instance.id, NetworkInterfaceId=interface, AssociationId=new_id("eipassoc"))
    call.store.save(address)
    call.machines.set_public_address(instance, address.data["PublicIp"])
    return {"AssociationId": address.data["AssociationId"]}


@action
def release_address(call: Call) -> Json:
    address = call.get("elastic-ip", call.need("AllocationId"))
    if "AssociationId" in address.data:
        raise Refusal("InvalidIPAddress.InUse", f"Address {address.data['PublicIp']} is in use.")
    call.store.remove(address)
    return {}
