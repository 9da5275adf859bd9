"""A cluster as it is asked for, and as it is found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bakery.core import times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.remote.node import Node

DEFAULT_TTL = "4h"
DEFAULT_GROUP = "worker"


def check_name(name: str, what: str = "cluster") -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", name, re.ASCII):
        raise BadInput(f"'{name}' cannot name a {what}.", "Use at most 63 letters, digits and -_.")
    return name


@dataclass(frozen=True)
class Group:
    name: str
    count: int
    instance_type: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Group":
        if not (found := re.fullmatch(r"([\w-]+)=([0-9]+)(?::(\S+))?", text)):
            raise BadInput(
                f"'{text}' is not a group.", "Write NAME=COUNT or NAME=COUNT:TYPE, such as ps=1:c5n.9xlarge."
            )
        return cls(found[1], int(found[2]), found[3])


def groups(nodes: int | None, instance_type: str | None, named: Sequence[str]) -> tuple[Group, ...]:
    """The group `worker` of `nodes`, then the named ones. `instance_type` is the default for all."""
    chosen = [*([] if nodes is None else [Group(DEFAULT_GROUP, nodes)]), *map(Group.parse, named)]
    return tuple(replace(group, instance_type=group.instance_type or instance_type) for group in chosen)


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    image: str
    groups: tuple[Group, ...]
    zone: str | None = None
    spot: bool = False
    max_price: float | None = None
    capacity_reservation: str | None = None
    instance_profile: str | None = None
    disk_gib: int | None = None
    user_data: str | None = None
    setup: str | None = None
    ttl: str = DEFAULT_TTL
    efs: str | None = None
    warm: bool = False

    def __post_init__(self) -> None:
        check_name(self.name)
        times.parse_duration(self.ttl)
        names = {check_name(group.name, "group") for group in self.groups}
        if not names or len(names) < len(self.groups) or min(group.count for group in self.groups) < 1:
            raise BadInput("A cluster needs one or more nodes, in groups of distinct names.", "Pass --nodes N.")
        if self.spot and self.capacity_reservation:
            raise BadInput("Spot instances cannot use a capacity reservation.", "Choose one.")
        if self.max_price is not None and not (self.spot and self.max_price > 0):
            raise BadInput("A price cap is for spot instances, in dollars an hour.", "Add --spot, with a cap above 0.")


@dataclass(frozen=True)
class ClusterState:
    name: str
    owner: str
    nodes: tuple[Node, ...]
    folder: Path  # on this machine: its key, and the host keys seen so far
    created: str
    lease: str | None = None  # None if adopted
    image: str | None = None
    ami_id: str | None = None
    zone: str | None = None
    size: int = 0  # as launched
    spot: bool = False
    ready: bool = True
    ttl: str = DEFAULT_TTL
    expires: str | None = None

    @property
    def state(self) -> str:
        states = {node.state for node in self.nodes}
        if self.lease is None:
            return "adopted"
        if len(self.nodes) != self.size or len(states) != 1:
            return "degraded"
        return states.pop() if self.ready else "starting"

    def summary(self) -> Json:
        now = times.now()
        left = max(0, round((times.parse_instant(self.expires) - now).total_seconds())) if self.expires else None
        return {
            **{
                key: getattr(self, key)
                for key in ("name", "owner", "state", "image", "ami_id", "zone", "spot", "expires")
            },
            "age_seconds": round((now - times.parse_instant(self.created)).total_seconds()),
            "seconds_left": left,
            "nodes": [node.summary() for node in self.nodes],
        }
