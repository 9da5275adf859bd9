"""AWS's regions, zones and instance types: those that moto recorded, and the types that a project's catalog adds."""

from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from botocore.parsers import create_parser
from werkzeug import Request, Response

from bakery.catalog import tables
from bakery.catalog.instance_types import InstanceType
from bakery.core.files import Json
from bakery.local.ec2 import wire
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal

ACTIONS = ("DescribeAvailabilityZones", "DescribeInstanceTypeOfferings", "DescribeInstanceTypes", "DescribeRegions")
# One account asks, so that moto builds each region once.
_ACCOUNT = "123456789012"
# An added type has its catalog's GPUs and EFA devices, and is otherwise described as these are.
_MODELS = {"x86_64": "c6i.32xlarge", "arm64": "c7g.16xlarge"}


@cache
def _ask(moto: Moto, region: str, action: str, *form: tuple[str, str]) -> Json:
    body = urlencode([("Action", action), ("Version", "2016-11-15"), *form]).encode()
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = moto.send(Caller(_ACCOUNT, region), "ec2", headers=headers, body=body)
    response = {"status_code": reply.status_code, "headers": {}, "body": reply.get_data()}
    parsed: Json = create_parser("ec2").parse(response, wire.model().operation_model(action).output_shape)
    return parsed


class Offerings:
    """What each region offers. An added instance type is offered in every zone, to requests that name it."""

    def __init__(self, moto: Moto, catalog_file: Path) -> None:
        self.moto = moto
        self.catalog_file = catalog_file

    def answer(self, region: str, action: str, form: list[tuple[str, str]], request: Request) -> Response:
        """The answer to one of ACTIONS. It is moto's, unless the request names an added type."""
        args = wire.parse(action, form)
        names = _named_types(args)
        added = [name for name in names if self._added(region, name)]
        if not added:
            return self.moto.forward(Caller(_ACCOUNT, region), "ec2", request)
        if action == "DescribeInstanceTypes":
            result = {"InstanceTypes": [self.instance_type(region, name) for name in names]}
        else:
            recorded = _ask(self.moto, region, action, *form).get("InstanceTypeOfferings", [])
            kind = args.get("LocationType", "region")
            locations = self.zones(region) if kind == "availability-zone" else [region]
            more = [
                {"InstanceType": name, "LocationType": kind, "Location": location}
                for name in added
                for location in locations
            ]
            result = {"InstanceTypeOfferings": recorded + more}
        return Response(wire.serialize(action, result), content_type="text/xml")

    def zones(self, region: str) -> list[str]:
        """The names of a region's zones."""
        listed = _ask(self.moto, region, "DescribeAvailabilityZones").get("AvailabilityZones")
        if not listed:
            raise Refusal("InvalidParameterValue", f"There is no region {region}.")
        return [zone["ZoneName"] for zone in listed]

    def instance_type(self, region: str, name: str) -> Json:
        """An instance type as DescribeInstanceTypes gives it."""
        if recorded := self._recorded(region, name):
            return recorded
        if added := self._added(region, name):
            return _description(added, self._recorded(region, _MODELS[added.arch]))
        raise Refusal("InvalidParameterValue", f"Invalid value '{name}' for InstanceType.")

    def _recorded(self, region: str, name: str) -> Json:
        """moto's description of a type, which is empty if it has none."""
        found = _ask(self.moto, region, "DescribeInstanceTypes", ("InstanceType.1", name)).get("InstanceTypes")
        return found[0] if found else {}

    def _added(self, region: str, name: str) -> InstanceType | None:
        if "*" in name or self._recorded(region, name):
            return None
        return tables.load(self.catalog_file).instance_type(name)


def _named_types(args: Json) -> list[str]:
    names = list(args.get("InstanceTypes", []))
    for rule in args.get("Filters", []):
        if rule["Name"] == "instance-type":
            names += rule.get("Values", [])
    return names


def _description(added: InstanceType, model: Json) -> Json:
    cards = max(1, added.efas, *(card + 1 for card in added.efa_cards))
    network = {
        "EfaSupported": added.efas > 0,
        "EfaInfo": {"MaximumEfaInterfaces": added.efas},
        "MaximumNetworkCards": cards,
        "NetworkCards": [{"NetworkCardIndex": index} for index in range(cards)],
    }
    description = model | {"InstanceType": added.name, "NetworkInfo": model["NetworkInfo"] | network}
    if added.gpu:
        description["GpuInfo"] = {"Gpus": [{"Name": added.gpu.name, "Manufacturer": "NVIDIA", "Count": added.gpus}]}
    return description
