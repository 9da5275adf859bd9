"""Launches of one name and owner: only one has the name at a time, and none removes what another uses.

Each launch has a lease of its own, so that no clean-up can reach a newer cluster, however late it comes. The name is
held by the cluster's security group. EC2 gives a group's name out once in a VPC, deletes no group that a node is in,
and launches no node into one that is gone.
"""

from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import dataclass

from bakery import aws
from bakery.aws import instances, lag, lease, leftovers, network, tags
from bakery.aws.lease import Lease
from bakery.aws.leftovers import Leftover
from bakery.cluster import directory
from bakery.cluster.launch_plan import LaunchPlan
from bakery.cluster.model import ClusterState
from bakery.core import files, times
from bakery.core.errors import BakeryError

# A file in the lease's folder, which is locked for as long as the launch goes on.
_LAUNCHING = "launching"


class NameTaken(BakeryError):
    """Another launch has the cluster's name."""


@dataclass(frozen=True)
class Namesake:
    """What is known of one launch of a name."""

    lease_id: str
    has_nodes: bool  # that have not ended
    was_ready: bool
    has_expired: bool
    is_from_here: bool
    is_launching_here: bool

    @property
    def is_over(self) -> bool:
        """Whether nobody can want what it has left."""
        if self.was_ready:
            return not self.has_nodes
        if self.is_from_here:
            return not self.is_launching_here
        # Nothing tells a launch on another machine that was killed from one that goes on.
        return self.has_expired


def lease_of(cloud: aws.Cloud, lease_id: str, name: str) -> Lease:
    """A cluster's lease, to be released."""
    return Lease(cloud, times.now(), lease_id, freed_by=f"bakery cluster down {name}")


def launching(own: Lease) -> AbstractContextManager[None]:
    """Show other commands on this machine that the lease's launch goes on. The sign ends with the process."""
    own.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return files.locked(own.folder / _LAUNCHING)


def survey(cloud: aws.Cloud, owner: str, name: str) -> list[Namesake]:
    """The launches of this name of which something is left, in the account or on this machine."""
    family = directory.family(cloud, owner, name)
    listed: dict[str, list[Leftover]] = defaultdict(list)
    for folder in lease.folders_of(cloud.settings, family):
        listed[folder.name] = []
    for _ in lag.looks(cloud):
        for item in leftovers.find(cloud, {f"tag:{tags.CLUSTER}": name}):
            lease_id = item.tags.get(tags.LEASE, "")
            if lease.family_of(lease_id) == family:
                listed[lease_id].append(item)
        # If one is missed, its group still holds the name. If one is judged by a stale listing, it may be ended.
        if not listed:
            break
    return [_judge(cloud, family, lease_id, items) for lease_id, items in listed.items()]


def _judge(cloud: aws.Cloud, family: str, lease_id: str, items: list[Leftover]) -> Namesake:
    """Describe a launch from all that several listings showed of it."""
    # In this order, so that a launch that finishes while we ask is never taken for one that was killed or has ended.
    folder = lease.folder(cloud.settings, lease_id)
    is_from_here = folder.exists()
    is_launching_here = _is_launching_here(cloud, lease_id)
    was_ready = directory.was_ready_here(folder) or any(directory.is_ready(item.raw) for item in items)
    has_nodes = _has_nodes(cloud, lease_id, {item.id for item in items if item.kind == "instance"})

    # The first release marks only the nodes as ready, so once they are gone its clusters show no sign of it.
    if lease_id == family and not has_nodes:
        was_ready = True
    now = times.iso()
    has_expired = all(tags.EXPIRES in item.tags and item.tags[tags.EXPIRES] <= now for item in items)
    return Namesake(lease_id, has_nodes, was_ready, has_expired, is_from_here, is_launching_here)


def _has_nodes(cloud: aws.Cloud, lease_id: str, seen: set[str]) -> bool:
    """Whether the lease has a node, listed now or `seen` before, that is not known to have ended."""
    wanted = {f"tag:{tags.LEASE}": lease_id, "instance-state-name": [*instances.LIVE, "terminated"]}
    listed = instances.matching(cloud, wanted)
    known = seen | {raw["InstanceId"] for raw in listed}
    ended = {raw["InstanceId"] for raw in listed if instances.has_ended(raw)}
    return bool(known - ended)


def _is_launching_here(cloud: aws.Cloud, lease_id: str) -> bool:
    def give_up() -> None:
        raise BlockingIOError

    sign = lease.folder(cloud.settings, lease_id) / _LAUNCHING
    if not sign.exists():
        return False
    try:
        with files.locked(sign, on_wait=give_up):
            return False
    except BlockingIOError:
        return True


def clear_away(cloud: aws.Cloud, owner: str, name: str, own_lease: str | None = None) -> bool:
    """Free what earlier launches of this name left, and say whether all is gone. Raises if one is not over."""
    others = [other for other in survey(cloud, owner, name) if other.lease_id != own_lease]
    for other in others:
        if not other.is_over:
            raise _name_taken(name, is_ready=other.was_ready)
    is_all_gone = True
    for other in others:
        if not lease_of(cloud, other.lease_id, name).release(thorough=other.is_from_here):
            is_all_gone = False
    return is_all_gone


def _name_taken(name: str, is_ready: bool) -> NameTaken:
    if is_ready:
        cause = f"Another command has launched the cluster {name} meanwhile."
        return NameTaken(cause, "Use that cluster, or another name.")
    remedy = f"Wait for it, or use another name. If it was killed, `bakery cluster down {name}` frees the name."
    return NameTaken(f"Another command is launching the cluster {name}.", remedy)


def claim_name(plan: LaunchPlan, vpc_id: str) -> str:
    """Make the security group that holds the cluster's name, and give its id. Raises if another launch has it."""
    cloud = plan.cloud
    group_name = f"bakery-{plan.spec.name}-{lease.family_of(plan.lease.id)}-nodes"
    marks = tags.specifications(plan.marks, "security-group")
    for _ in lag.rounds(cloud, cloud.timing.longest_lag):
        with aws.tolerating("InvalidGroup.Duplicate"):
            return network.create_security_group(cloud, group_name, vpc_id, marks)
        wanted = {"group-name": group_name, "vpc-id": vpc_id}
        holder = network.first(cloud, "describe_security_groups", "SecurityGroups", wanted)
        if holder and tags.of(holder).get(tags.LEASE) == plan.lease.id:  # the first reply was lost
            return str(holder["GroupId"])
        if not clear_away(cloud, plan.owner, plan.spec.name, plan.lease.id):
            break
    cause = f"The security group {group_name} of an earlier cluster is still there."
    raise NameTaken(cause, f"Use another name, or try again once `bakery cluster down {plan.spec.name}` has freed it.")


def refuse_if_overtaken(cloud: aws.Cloud, cluster: ClusterState) -> None:
    """Raise if a launch that our group could not keep out has finished: one in another VPC, or by the first release."""
    for other in directory.launched(cloud, cluster.owner):
        if other.name == cluster.name and other.lease != cluster.lease and other.ready:
            # One listing may still show a cluster that has ended.
            still_there = [found for found in survey(cloud, cluster.owner, cluster.name) if found.has_nodes]
            if other.lease in [found.lease_id for found in still_there]:
                raise _name_taken(cluster.name, is_ready=True)


def free_remains(cloud: aws.Cloud, name: str, owner: str | None) -> bool:
    """Free the addresses, groups and key of a cluster that was found to have no nodes. Says whether it had any."""
    had_any = False
    for other in survey(cloud, owner or directory.me(cloud), name):
        if other.has_nodes and not other.is_over:  # it is newer than that finding
            continue
        remains = lease_of(cloud, other.lease_id, name)
        if remains.held() or remains.leftovers():
            had_any = True
        remains.release(thorough=other.is_from_here, lock=True)
    return had_any
