"""AWS's regions, zones and instance types, from the data that moto recorded."""

from functools import cache
from urllib.parse import urlencode

from botocore.parsers import create_parser

from bakery.core.files import Json
from bakery.local.ec2 import wire
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal

ACTIONS = ("DescribeAvailabilityZones", "DescribeInstanceTypeOfferings", "DescribeInstanceTypes", "DescribeRegions")
# One account asks, so that moto builds each region once.
ACCOUNT = "123456789012"


@cache
def _ask(moto: Moto, region: str, action: str, *form: tuple[str, str]) -> Json:
    body = urlencode([("Action", action), ("Version", "2016-11-15"), *form]).encode()
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = moto.send(Caller(ACCOUNT, region), "ec2", headers=headers, body=body)
    response = {"status_code": reply.status_code, "headers": {}, "body": reply.get_data()}
    parsed: Json = create_parser("ec2").parse(response, wire.model().operation_model(action).output_shape)
    return parsed


def zones(moto: Moto, region: str) -> list[str]:
    listed = _ask(moto, region, "DescribeAvailabilityZones").get("AvailabilityZones")
    if not listed:
        raise Refusal("InvalidParameterValue", f"There is no region {region}.")
    return [zone["ZoneName"] for zone in listed]


def instance_type(moto: Moto, region: str, name: str) -> Json:
    found = _ask(moto, region, "DescribeInstanceTypes", ("InstanceType.1", name)).get("InstanceTypes")
    if not found:
        raise Refusal("InvalidParameterValue", f"Invalid value '{name}' for InstanceType.")
    described: Json = found[0]
    return described
