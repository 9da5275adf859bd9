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
from bakery.local.ec2.offerings import Offerings
from bakery.local.machines import Machines
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Resource, Store, new_id

if TYPE_CHECKING:
    from bakery.local.ec2.misbehaviour import Misbehaviour


@dataclass(frozen=True)
class Kind:
    """A kind of EC2 resource."""

    prefix: str  # of its ids
    shape: str  # its name in botocore's model
    id_key: str
    missing: str  # the error code for an id that does not exist


# By the resource type that TagSpecifications use.
KINDS = {
    "elastic-ip": Kind("eipalloc", "Address", "AllocationId", "InvalidAllocationID.NotFound"),
    "image": Kind("ami", "Image", "ImageId", "InvalidAMIID.NotFound"),
    "instance": Kind("i", "Instance", "InstanceId", "InvalidInstanceID.NotFound"),
    "internet-gateway": Kind("igw", "InternetGateway", "InternetGatewayId", "InvalidInternetGatewayID.NotFound"),
    "key-pair": Kind("key", "KeyPairInfo", "KeyPairId", "InvalidKeyPair.NotFound"),
    "launch-template": Kind("lt", "LaunchTemplate", "LaunchTemplateId", "InvalidLaunchTemplateId.NotFound"),
    "placement-group": Kind("pg", "PlacementGroup", "GroupId", "InvalidPlacementGroup.Unknown"),
    "replace-root-volume-task": Kind(
        "replacevol", "ReplaceRootVolumeTask", "ReplaceRootVolumeTaskId", "InvalidReplaceRootVolumeTaskId.NotFound"
    ),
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
    """Register a handler under its name in camel case: `describe_images` answers DescribeImages."""
    ACTIONS[_camel(handler.__name__)] = handler
    return handler


def timestamp() -> str:
    """The present instant as EC2 writes it."""
    return times.now().isoformat(timespec="milliseconds").replace("+00:00", "Z")


@cache
def _wildcard(pattern: str) -> re.Pattern[str]:
    special = {"*": ".*", "?": ".?"}
    parts = re.findall(r"\\.|.", pattern, re.DOTALL)
    return re.compile("".join(special.get(part) or re.escape(part[-1]) for part in parts), re.DOTALL)


def _values(node: Any, path: list[str]) -> Iterator[str]:
    """The values at a path of keys, through any lists on the way, as a filter spells them."""
    if isinstance(node, list):
        for item in node:
            yield from _values(item, path)
    elif not path:
        yield str(node).lower() if isinstance(node, bool) else str(node)
    elif isinstance(node, dict) and path[0] in node:
        yield from _values(node[path[0]], path[1:])


def _matcher(kind: str, rule: Json) -> Callable[[Json], bool]:
    """A test of whether a resource's data passes one filter."""
    name = rule["Name"]
    patterns = [_wildcard(value) for value in rule.get("Values", [])]
    path = _FILTER_PATHS.get(name, _camel(name)).split(".")
    is_tag = name.startswith("tag:")
    if not is_tag and path[0] not in wire.model().shape_for(KINDS[kind].shape).members:
        raise Refusal("InvalidParameterValue", f"The filter '{name}' is invalid")

    def matches(data: Json) -> bool:
        found = _values(tags.of(data), [name.removeprefix("tag:")]) if is_tag else _values(data, path)
        return any(pattern.fullmatch(value) for value in found for pattern in patterns)

    return matches


def with_tags(existing: list[Json], added: list[Json]) -> list[Json]:
    """The tags after adding these. Raises if EC2 would refuse them."""
    merged = tags.of({"Tags": existing + added})
    for key, value in merged.items():
        if not 0 < len(key) <= 128 or len(value) > 256 or key.lower().startswith("aws:"):
            raise Refusal("InvalidParameterValue", f"Tag '{key}' is too long, or its key is reserved.")
    if len(merged) > 50:
        raise Refusal("TagLimitExceeded", "A resource can have at most 50 tags.")
    return [dict(tag) for tag in tags.listed(merged)]


@dataclass
class Call:
    """A request, and the parts of the cloud that answer it."""

    caller: Caller
    args: Json
    store: Store
    machines: Machines
    offerings: Offerings
    parameter: Callable[[Caller, str], str]
    misbehaviour: "Misbehaviour | None" = None

    def need(self, name: str) -> Any:
        """An argument that the request must have."""
        if name not in self.args:
            raise Refusal("MissingParameter", f"The request must contain the parameter {name}")
        return self.args[name]

    def mine(self, kind: str) -> list[Resource]:
        """The caller's resources of a kind."""
        return self.store.all(kind, self.caller)

    def get(self, kind: str, resource_id: str) -> Resource:
        """The caller's resource with this id. Raises if there is none."""
        found = self.store.get(kind, resource_id)
        if found is None or found.owner != self.caller:
            raise Refusal(KINDS[kind].missing, f"The {kind} ID '{resource_id}' does not exist")
        return found

    def named(self, kind: str, key: str, name: str) -> Resource | None:
        """The caller's resource whose field `key` is `name`."""
        return next((resource for resource in self.mine(kind) if resource.data[key] == name), None)

    def require_named(self, kind: str, key: str, name: str) -> Resource:
        """The same as `named`, but raises if there is none."""
        if found := self.named(kind, key, name):
            return found
        raise Refusal(KINDS[kind].missing, f"The {kind} '{name}' does not exist")

    def tags_for(self, kind: str) -> list[Json]:
        """The tags that the request gives a new resource of this kind."""
        given = []
        for specification in self.args.get("TagSpecifications", []):
            if specification["ResourceType"] == kind:
                given += specification.get("Tags", [])
        return with_tags([], given)

    def create(self, kind: str, data: Json, **private: object) -> Resource:
        """Store a new resource of the caller's, with a new id and the request's tags."""
        resource_id = new_id(KINDS[kind].prefix)
        shown = {KINDS[kind].id_key: resource_id, "Tags": self.tags_for(kind), **data}
        return self.store.add(kind, resource_id, self.caller, shown, **private)

    def listing(self, kind: str, key: str, resources: Iterable[Resource] | None = None) -> Json:
        """A filtered page of `resources` under `key`. By default they are those asked for by id, or the caller's."""
        ids = self.args.get(KINDS[kind].id_key + "s")
        size = self.args.get("MaxResults")
        if ids and size:
            raise Refusal("InvalidParameterCombination", "Ids cannot be used with the parameter maxResults")
        if size is not None and not 5 <= size <= 1000:
            raise Refusal("InvalidParameterValue", "maxResults must be between 5 and 1000")
        if resources is None:
            resources = [self.get(kind, resource_id) for resource_id in ids] if ids else self.mine(kind)
        matchers = [_matcher(kind, rule) for rule in self.args.get("Filters", [])]
        after = self.args.get("NextToken", "")
        page: list[Resource] = []
        remaining = [resource for resource in resources if resource.id > after]
        for resource in sorted(remaining, key=lambda resource: resource.id):
            if all(matches(resource.data) for matches in matchers):
                if len(page) == size:
                    return {key: [listed.data for listed in page], "NextToken": page[-1].id}
                page.append(resource)
        return {key: [resource.data for resource in page]}

    def by_names(self, kind: str, key: str) -> list[Resource] | None:
        """The resources that the request asks for by name, or None if it names none."""
        names = self.args.get(f"{key}s")
        if not names:
            return None
        return [self.require_named(kind, key, name) for name in names]


def _tagged(call: Call) -> list[Resource]:
    kinds = {kind.prefix: name for name, kind in KINDS.items()}
    ids = call.need("Resources")
    if unknown := [resource_id for resource_id in ids if resource_id.partition("-")[0] not in kinds]:
        raise Refusal("InvalidID", f"The ID '{unknown[0]}' is not valid")
    return [call.get(kinds[resource_id.partition("-")[0]], resource_id) for resource_id in ids]


@action
def create_tags(call: Call) -> Json:
    # All are checked before any is changed.
    changes = {resource: with_tags(resource.data.get("Tags", []), call.need("Tags")) for resource in _tagged(call)}
    for resource, merged in changes.items():
        resource.data["Tags"] = merged
        call.store.save(resource)
    return {}


@action
def delete_tags(call: Call) -> Json:
    named = call.args.get("Tags")
    for resource in _tagged(call):
        kept = []
        if named:  # a request that names no tag deletes them all
            kept = [tag for tag in resource.data.get("Tags", []) if not _is_among(tag, named)]
        resource.data["Tags"] = kept
        call.store.save(resource)
    return {}


def _is_among(tag: Json, named: list[Json]) -> bool:
    """Whether a request names this tag. A key without a value stands for any value."""
    return tag in named or {"Key": tag["Key"]} in named
