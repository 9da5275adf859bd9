"""What `cluster up` does with each option if the cluster exists. No calls are made here."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from bakery.aws import tags
from bakery.cluster.model import ClusterSpec, ClusterState
from bakery.core import times

# Each field of ClusterSpec is in one of these four.
# They say which cluster is meant, and which nodes it must have.
IDENTIFYING = ("name", "image", "groups")
# Only a launch can set them, so another value is refused. Each has its flag.
FIXED = {
    "zone": "--zone",
    "spot": "--spot",
    "max_price": "--max-price",
    "capacity_reservation": "--capacity-reservation",
    "instance_profile": "--instance-profile",
    "disk_gib": "--disk",
    "user_data": "--user-data",
    "efs": "--efs",
}
# Another value is applied to the nodes.
APPLIED = ("ttl", "setup", "warm")
# They say what to wait for or to hasten, and nothing about the nodes.
WAITS = ("await_gpus", "at_warm_rate")

# The nodes show these without a tag for the option.
_EVIDENT = ("zone", "spot", "ttl")
# Too long for a tag, and they may hold secrets.
_SCRIPTS = ("user_data", "setup")


@dataclass(frozen=True)
class Comparison:
    """How the fixed options that were given compare with a cluster's."""

    differences: list[str]  # each as a phrase
    unknown: list[str]  # the flags of those of which the cluster has no record


def as_text(spec: ClusterSpec, option: str) -> str:
    """An option's value as it is recorded and compared. That is empty if the option is off or was not given."""
    value = getattr(spec, option)
    if not value:
        return ""
    if option in _SCRIPTS:
        return hashlib.sha256(value.encode()).hexdigest()
    if option == "max_price":
        return str(float(value))
    if option in ("spot", "warm"):
        return "yes"
    return str(value)


def recorded(spec: ClusterSpec) -> dict[str, str]:
    """What a launch records of its options, for a later `up` to compare with."""
    return {option: as_text(spec, option) for option in (*FIXED, *APPLIED) if option not in _EVIDENT}


def as_tags(values: Mapping[str, str]) -> dict[str, str]:
    """Recorded options, as the nodes' tags."""
    return {f"{tags.OPTION}{option}": value for option, value in values.items()}


def compare(cluster: ClusterState, spec: ClusterSpec) -> Comparison:
    """Compare the fixed options. One that was not given is no difference."""
    actual = {**cluster.options, "zone": cluster.zone or "", "spot": "yes" if cluster.spot else ""}
    differences = []
    unknown = []
    for option, flag in FIXED.items():
        if getattr(spec, option) is None:
            continue
        if option not in actual:
            unknown.append(flag)
        elif actual[option] != as_text(spec, option):
            differences.append(_launched_with(option, actual[option]))
    return Comparison(differences, unknown)


def _launched_with(option: str, value: str) -> str:
    flag = FIXED[option]
    if not value:
        return f"without {flag}"
    if option in _SCRIPTS:
        return f"with other {flag}"
    if option == "spot":
        return f"with {flag}"
    return f"with {flag} {value}"


def has_the_groups(cluster: ClusterState, spec: ClusterSpec) -> bool:
    """Whether the cluster has the nodes that the spec asks for."""
    if cluster.size != spec.size:
        return False
    group_by_rank = [group for group in spec.groups for _ in range(group.count)]
    for node, group in zip(cluster.nodes, group_by_rank, strict=True):
        if node.group != group.name or group.instance_type not in (None, node.instance_type):
            return False
    return True


def new_limit(cluster: ClusterState, spec: ClusterSpec, now: datetime) -> datetime | None:
    """The limit that the spec asks for, or None if it asks for no change.

    The same --ttl again adds no time, or a command that is repeated on a schedule would keep the nodes for ever.
    """
    in_force = cluster.options.get("ttl", cluster.ttl)  # `start --ttl` may have replaced that of the launch
    if spec.ttl is None or times.parse_duration(spec.ttl) == times.parse_duration(in_force):
        return None
    return now + times.parse_duration(spec.ttl)
