"""One EC2 request: its arguments, and the look-ups, filters, pages and tags that all actions share."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from bakery.aws import tags
from bakery.core import times
from bakery.core.files import Json
from bakery.local.ec2 import wire
from bakery.local.machines import Machines
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Resource, Store, new_id

if TYPE_CHECKING:
    from bakery.local.ec2.misbehaviour import Misbehaviour


@dataclass(frozen=True)
class Kind:
    prefix: str
    shape: str
    id_key: str
    missing: str


# By the resource type that TagSpecifications use.
KINDS = {
    "elastic-ip": Kind("eipalloc", "Address", "AllocationId", "InvalidAllocationID.NotFound"),
    "image": Kind("ami", "Image", "ImageId", "InvalidAMIID.NotFound"),
    "instance": Kind("i", "Instance", "InstanceId", "InvalidInstanceID.NotFound"),
    "internet-gateway": Kind("igw", "InternetGateway", "InternetGatewayId", "InvalidInternetGatewayID.NotFound"),
    "key-pair": Kind("key", "KeyPairInfo", "KeyPairId", "InvalidKeyPair.NotFound"),
    "launch-template": Kind("lt", "LaunchTemplate", "LaunchTemplateId", "InvalidLaunchTemplateId.NotFound"),
    "placement-group": Kind("pg", "PlacementGroup", "GroupId", "InvalidPlacementGroup.Unknown"),
    "route-table": Kind("rtb", "RouteTable", "RouteTableId", "InvalidRouteTableID.NotFound"),
    "security-group": Kind("sg", "SecurityGroup", "GroupId", "InvalidGroup.NotFound"),
    "snapshot": Kind("snap", "Snapshot", "SnapshotId", "InvalidSnapshot.NotFound"),
    "spot-instances-request": Kind("sir", "SpotInstanceRequest", "SpotInstanceRequestId", "InvalidID"),
    "subnet": Kind("subnet", "Subnet", "SubnetId", "InvalidSubnetID.NotFound"),
    "volume": Kind("vol", "Volume", "VolumeId", "InvalidVolume.NotFound"),
    "vpc": Kind("vpc", "Vpc", "VpcId", "InvalidVpcID.NotFound"),
}

# Filters whose names do not spell the path of their field.
_FILTER_PATHS = {
    "association.main": "Associations.Main",
    "association.subnet-id": "Associations.SubnetId",
    "attachment.instance-id": "Attachments.InstanceId",
    "attachment.vpc-id": "Attachments.VpcId",
    "block-device-mapping.snapshot-id": "BlockDeviceMappings.Ebs.SnapshotId",
    "instance-state-name": "State.Name",
    "instance.group-id": "SecurityGroups.GroupId",
    "is-public": "Public",
    "placement-group-name": "Placement.GroupName",
    "status": "State",
    "tag-key": "Tags.Key",
}

Handler = Callable[["Call"], Json]
ACTIONS: dict[str, Handler] = {}


def _camel(words: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", words))


def action(handler: Handler) -> Handler:
    """Registers `describe_images` as DescribeImages."""
    ACTIONS[_camel(handler.__name__)] = handler
    return handler


def timestamp() -> str:
    return times.now().isoformat(timespec="milliseconds").replace("+00:00", "Z")


@cache
def _wildcard(pattern: str) -> re.Pattern[str]:
    special = {"*": ".*", "?": ".?"}
    parts = re.findall(r"\\.|.", pattern, re.DOTALL)
    return re.compile("".join(special.get(part) or re.escape(part[-1]) for part in parts), re.DOTALL)


def _values(node: Any, path: list[str]) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _values(item, path)
    elif not path:
        yield str(node).lower() if isinstance(node, bool) else str(node)
    elif isinstance(node, dict) and path[0] in node:
        yield from _values(node[path[0]], path[1:])


def _matcher(kind: str, rule: Json) -> Callable[[Json], bool]:
    name, patterns = rule["Name"], [_wildcard(value) for value in rule.get("Values", [])]
    path = _FILTER_PATHS.get(name, _camel(name)).split(".")
    if not name.startswith("tag:") and path[0] not in wire.model().shape_for(KINDS[kind].shape).members:
        raise Refusal("InvalidParameterValue", f"The filter '{name}' is invalid")

    def matches(data: Json) -> bool:
        found = _values(tags.of(data), [name[4:]]) if name.startswith("tag:") else _values(data, path)
        return any(pattern.fullmatch(value) for value in found for pattern in patterns)

    return matches


def with_tags(existing: list[Json], added: list[Json]) -> list[Json]:
    merged = tags.of({"Tags": existing + added})
    for key, value in merged.items():
        if not 0 < len(key) <= 128 or len(value) > 256 or key.lower().startswith("aws:"):
            raise Refusal("InvalidParameterValue", f"Tag '{key}' is too long, or its key is reserved.")
    if len(merged) > 50:
        raise Refusal("TagLimitExceeded", "A resource can have at most 50 tags.")
    return tags.listed(merged)


@dataclass
class Call:
    caller: Caller
    args: Json
    store: Store
    machines: Machines
    moto: Moto
    parameter: Callable[[Caller, str], str]
    misbehaviour: "Misbehaviour | None" = None

    def need(self, name: str) -> Any:
        if name not in self.args:
            raise Refusal("MissingParameter", f"The request must contain the parameter {name}")
        return self.args[name]

    def mine(self, kind: str) -> list[Resource]:
        return self.store.all(kind, self.caller)

    def get(self, kind: str, id: str) -> Resource:
        found = self.store.get(kind, id)
        if found is None or found.owner != self.caller:
            raise Refusal(KINDS[kind].missing, f"The {kind} ID '{id}' does not exist")
        return found

    def named(self, kind: str, key: str, name: str) -> Resource | None:
        return next((resource for resource in self.mine(kind) if resource.data[key] == name), None)

    def require_named(self, kind: str, key: str, name: str) -> Resource:
        if found := self.named(kind, key, name):
            return found
        raise Refusal(KINDS[kind].missing, f"The {kind} '{name}' does not exist")

    def tags_for(self, kind: str) -> list[Json]:
        given = self.args.get("TagSpecifications", [])
        return with_tags([], [t for spec in given if spec["ResourceType"] == kind for t in spec.get("Tags", [])])

    def create(self, kind: str, data: Json, **private: object) -> Resource:
        id = new_id(KINDS[kind].prefix)
        shown = {KINDS[kind].id_key: id, "Tags": self.tags_for(kind), **data}
        return self.store.add(kind, id, self.caller, shown, **private)

    def listing(self, kind: str, key: str, resources: Iterable[Resource] | None = None) -> Json:
        """Filter and page. Without `resources`, lists the caller's own, or those asked for by id."""
        ids = self.args.get(KINDS[kind].id_key + "s")
        size = self.args.get("MaxResults")
        if ids and size:
            raise Refusal("InvalidParameterCombination", "Ids cannot be used with the parameter maxResults")
        if size is not None and not 5 <= size <= 1000:
            raise Refusal("InvalidParameterValue", "maxResults must be between 5 and 1000")
        if resources is None:
            resources = [self.get(kind, id) for id in ids] if ids else self.mine(kind)
        matchers = [_matcher(kind, rule) for rule in self.args.get("Filters", [])]
        after = self.args.get("NextToken", "")
        page: list[Resource] = []
        for resource in sorted((r for r in resources if r.id > after), key=lambda r: r.id):
            if all(matches(resource.data) for matches in matchers):
                if len(page) == size:
                    return {key: [r.data for r in page], "NextToken": page[-1].id}
                page.append(resource)
        return {key: [resource.data for resource in page]}

    def by_names(self, kind: str, key: str) -> list[Resource] | None:
        names = self.args.get(f"{key}s")
        return [self.require_named(kind, key, name) for name in names] if names else None


def _tagged(call: Call) -> list[Resource]:
    kinds = {kind.prefix: name for name, kind in KINDS.items()}
    ids = call.need("Resources")
    if unknown := [id for id in ids if id.partition("-")[0] not in kinds]:
        raise Refusal("InvalidID", f"The ID '{unknown[0]}' is not valid")
    return [call.get(kinds[id.partition("-")[0]], id) for id in ids]


@action
def create_tags(call: Call) -> Json:
    changes = [(r, with_tags(r.data.get("Tags", []), call.need("Tags"))) for r in _tagged(call)]
    for resource, merged in changes:
        resource.data["Tags"] = merged
        call.store.save(resource)
    return {}


@action
def delete_tags(call: Call) -> Json:
    doomed = call.args.get("Tags")
    for resource in _tagged(call):
        resource.data["Tags"] = [
            tag
            for tag in resource.data.get("Tags", [])
            if doomed and tag not in doomed and {"Key": tag["Key"]} not in doomed
        ]
        call.store.save(resource)
    return {}
