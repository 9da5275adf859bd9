"""A cluster as it is asked for, and as it is found."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from bakery.core import times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.remote.node import Node

DEFAULT_TTL = "4h"
DEFAULT_GROUP = "worker"


def check_name(name: str, what: str = "cluster") -> str:
    """Give the name back if it is safe in tags, paths and shell commands, and else raise."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", name, re.ASCII):
        raise BadInput(f"'{name}' cannot name a {what}.", "Use at most 63 letters, digits and -_.")
    return name


@dataclass(frozen=True)
class Group:
    """Nodes of one instance type that play the same part, such as workers or parameter servers."""

    name: str
    count: int
    instance_type: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Group":
        """A group from the value of --group."""
        parts = re.fullmatch(r"(?P<name>[\w-]+)=(?P<count>[0-9]+)(?::(?P<type>\S+))?", text)
        if parts is None:
            remedy = "Write NAME=COUNT or NAME=COUNT:TYPE, such as ps=1:c5n.9xlarge."
            raise BadInput(f"'{text}' is not a group.", remedy)
        return cls(parts["name"], int(parts["count"]), parts["type"])


def groups(nodes: int | None, instance_type: str | None, named: Sequence[str]) -> tuple[Group, ...]:
    """The group `worker` of `nodes`, then the named ones. `instance_type` is the default for all."""
    chosen = [Group.parse(text) for text in named]
    if nodes is not None:
        chosen.insert(0, Group(DEFAULT_GROUP, nodes))
    return tuple(replace(group, instance_type=group.instance_type or instance_type) for group in chosen)


@dataclass(frozen=True)
class ClusterSpec:
    """A cluster as the user asks for it, with the options of `cluster up`. One that was not given is None."""

    name: str
    image: str
    groups: tuple[Group, ...]
    zone: str | None = None
    spot: bool | None = None
    max_price: float | None = None
    capacity_reservation: str | None = None
    instance_profile: str | None = None
    disk_gib: int | None = None
    user_data: str | None = None  # the text, as for `setup`
    setup: str | None = None
    ttl: str | None = None
    efs: str | None = None
    warm: bool | None = None
    await_gpus: bool = True  # False for a caller that looks at the GPUs itself
    at_warm_rate: bool = False  # True for EBS's initialization rate without `warm`, which also waits for the disk

    def __post_init__(self) -> None:
        check_name(self.name)
        if self.ttl is not None:
            times.parse_duration(self.ttl)
        names = {check_name(group.name, "group") for group in self.groups}
        if not names or len(names) < len(self.groups) or min(group.count for group in self.groups) < 1:
            raise BadInput("A cluster needs one or more nodes, in groups of distinct names.", "Pass --nodes N.")
        if self.spot and self.capacity_reservation:
            raise BadInput("Spot instances cannot use a capacity reservation.", "Choose one.")
        if self.max_price is not None and not (self.spot and self.max_price > 0):
            raise BadInput("A price cap is for spot instances, in dollars an hour.", "Add --spot, with a cap above 0.")

    @property
    def size(self) -> int:
        """The number of nodes in all groups."""
        return sum(group.count for group in self.groups)


@dataclass(frozen=True)
class ClusterState:
    """A cluster as it was when bakery last looked."""

    name: str
    owner: str
    nodes: tuple[Node, ...]
    folder: Path  # on this machine: its key, and the host keys seen so far
    created: str
    lease: str | None = None  # None if adopted
    image: str | None = None  # None if it is adopted or half-swapped, as is `ami_id`
    ami_id: str | None = None
    zone: str | None = None
    size: int = 0  # as launched
    spot: bool = False
    ready: bool = True  # False until its launch has finished
    ttl: str = DEFAULT_TTL
    expires: str | None = None  # None if it is stopped or adopted
    options: Mapping[str, str] = field(default_factory=dict, hash=False)  # as `options.recorded` gave them
    is_half_swapped: bool = False  # a swap is under way, has failed or was cut short
    kept_image: str | None = None  # the image of the disks that wait for it while it is borrowed

    @property
    def ids(self) -> list[str]:
        """The nodes' instance ids."""
        return [node.id for node in self.nodes]

    @property
    def state(self) -> str:
        """The state that all nodes share, or else `adopted`, `degraded`, `starting` or `half-swapped`."""
        if self.lease is None:
            return "adopted"
        states = {node.state for node in self.nodes}
        if len(self.nodes) != self.size or len(states) != 1:
            return "degraded"
        if not self.ready:
            return "starting"
        if self.is_half_swapped and self.nodes[0].state == "running":
            return "half-swapped"
        return self.nodes[0].state

    def require_limit(self) -> datetime:
        """The time limit of a cluster that has one."""
        assert self.expires
        return times.parse_instant(self.expires)

    @property
    def is_timed(self) -> bool:
        """Whether a time limit is running. A cluster that was stopped by other means than bakery still has the tag."""
        return self.expires is not None and any(node.state in ("pending", "running") for node in self.nodes)

    @property
    def is_overdue(self) -> bool:
        """Whether a node runs although its time limit has passed."""
        return self.is_timed and str(self.expires) <= times.iso()

    def by_group(self) -> dict[str, list[Node]]:
        """The nodes of each group, in the order of their ranks."""
        members: dict[str, list[Node]] = {}
        for node in self.nodes:
            members.setdefault(node.group, []).append(node)
        return members

    def summary(self) -> Json:
        """The cluster as --json shows it."""
        now = times.now()
        seconds_left = None
        if self.expires:
            seconds_left = max(0, round((times.parse_instant(self.expires) - now).total_seconds()))
        return {
            "name": self.name,
            "owner": self.owner,
            "state": self.state,
            "image": self.image,
            "ami_id": self.ami_id,
            "kept_image": self.kept_image,
            "zone": self.zone,
            "spot": self.spot,
            "expires": self.expires,
            "age_seconds": round((now - times.parse_instant(self.created)).total_seconds()),
            "seconds_left": seconds_left,
            "overdue": self.is_overdue,
            "nodes": [node.summary() for node in self.nodes],
        }
