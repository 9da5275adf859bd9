"""Finding the clusters that bakery launched, by their nodes' tags."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bakery import aws
from bakery.aws import instances, lag, lease, network, originals, prices, tags
from bakery.cluster.model import ClusterState
from bakery.core import files, progress, times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.remote import ssh
from bakery.remote.node import Node

# Files in a cluster's folder on this machine.
KEY = "login.key"
_READY_NODES = "ready-nodes"

# The tags that every node has, each with the function that reads it.
_NODE_TAGS: dict[str, Callable[[str], object]] = {
    tags.OWNER: str,
    tags.LEASE: str,
    tags.IMAGE: str,
    tags.SSH_USER: str,
    tags.GROUP: str,
    tags.FIRST_RANK: int,
    tags.SIZE: int,
    tags.GPUS: int,
    tags.TTL: times.parse_duration,
}


def me(cloud: aws.Cloud) -> str:
    """The owner of the caller's clusters: the user's name, or a role's session name, which under SSO is a person's."""
    if cloud.settings.owner:
        return cloud.settings.owner
    return re.split("[/:]", cloud.caller)[-1]


def family(cloud: aws.Cloud, owner: str, name: str) -> str:
    """What the lease ids of an owner's clusters of one name begin with, so that each can find the others' remains."""
    return hashlib.sha256(f"{cloud.is_local} {cloud.account} {cloud.region} {owner} {name}".encode()).hexdigest()[:12]


def is_ready(raw: Json) -> bool:
    """Whether an instance is tagged as a node whose launch has finished."""
    return tags.of(raw).get(tags.STATE) == tags.READY


def note_ready(cluster: ClusterState) -> None:
    """Note on this machine that the nodes are ready, since listings may not show it yet."""
    files.write_atomic(cluster.folder / _READY_NODES, " ".join(node.id for node in cluster.nodes))


def was_ready_here(folder: Path) -> bool:
    """Whether this machine has finished the launch of the cluster that has this folder."""
    return (folder / _READY_NODES).exists()


def _just_launched(cloud: aws.Cloud, owner: str, name: str) -> list[str]:
    """The nodes of a cluster that this machine launched so lately that a listing may not show them as ready."""
    ids = []
    for folder in lease.folders_of(cloud.settings, family(cloud, owner, name)):
        note = folder / _READY_NODES
        with suppress(OSError):
            if time.time() - note.stat().st_mtime < 2 * cloud.timing.longest_lag:
                ids += re.findall(r"\bi-\w+", note.read_text(errors="replace"), re.ASCII)
    return ids


def launched_by_now(cloud: aws.Cloud, owner: str, name: str) -> list[ClusterState]:
    """Everyone's clusters, from a listing that has caught up with this machine's launch of the named one."""
    expected = set(_just_launched(cloud, owner, name))
    for _ in lag.rounds(cloud, cloud.timing.longest_lag):
        clusters = launched(cloud, None)
        missing = expected - {node.id for cluster in clusters if cluster.ready for node in cluster.nodes}
        if missing:
            ended = {"instance-id": sorted(missing), "instance-state-name": ["shutting-down", "terminated"]}
            missing -= {raw["InstanceId"] for raw in instances.matching(cloud, ended)}
        if not missing:
            break
    return clusters


def find_ready(cloud: aws.Cloud, owner: str, name: str) -> ClusterState | None:
    """The owner's cluster of this name. One that never became ready was cut short, and does not count."""
    for cluster in launched_by_now(cloud, owner, name):
        if cluster.owner == owner and cluster.name == name and cluster.ready:
            return cluster
    return None


def launched(cloud: aws.Cloud, owner: str | None) -> list[ClusterState]:
    """The owner's clusters, or everyone's if there is no owner, in the order of their names."""
    wanted = {"tag-key": tags.CLUSTER, "instance-state-name": ["pending", "running", "stopping", "stopped"]}
    clusters = defaultdict(list)
    for raw in instances.matching(cloud, wanted):
        marks = tags.of(raw)
        if tags.FIRST_RANK not in marks or owner not in (None, marks.get(tags.OWNER)):
            continue
        damaged = _damaged_tag(marks)
        if damaged:
            cause = f"{raw['InstanceId']} of the cluster {marks[tags.CLUSTER]} is left out"
            progress.warn(f"{cause}: its tag {damaged} is missing or damaged. Correct the tag, or terminate the node.")
            continue
        clusters[marks[tags.CLUSTER], marks[tags.OWNER], marks[tags.LEASE]].append(raw)
    return [of_instances(cloud, clusters[key]) for key in sorted(clusters)]


def _damaged_tag(marks: dict[str, str]) -> str | None:
    """The first of a node's tags that someone has removed or made unreadable."""
    readers = dict(_NODE_TAGS)
    if tags.EXPIRES in marks:  # a stopped node has none
        readers[tags.EXPIRES] = times.parse_instant
    for key, read in readers.items():
        try:
            read(marks[key])
        except (KeyError, ValueError, BadInput):
            return key
    return None


def _node(cloud: aws.Cloud, raw: Json, folder: Path) -> Node:
    marks = tags.of(raw)
    host = None
    if is_reachable(cloud, raw):
        host = ssh.instance_host(cloud, raw, marks[tags.SSH_USER], folder / KEY, folder / "known_hosts")
    return Node(
        rank=int(marks[tags.FIRST_RANK]) + raw["AmiLaunchIndex"],
        group=marks[tags.GROUP],
        id=raw["InstanceId"],
        private=raw["PrivateIpAddress"],
        host=host,
        instance_type=raw["InstanceType"],
        gpus=int(marks[tags.GPUS]),
        state=raw["State"]["Name"],
    )


def is_reachable(cloud: aws.Cloud, raw: Json) -> bool:
    """Whether an instance runs, and has the address that SSH needs."""
    if raw["State"]["Name"] != "running":
        return False
    return "PublicIpAddress" in raw or network.route(cloud) != "public"


def of_instances(cloud: aws.Cloud, described: list[Json]) -> ClusterState:
    """The cluster that these entries of DescribeInstances make up."""
    first = described[0]
    marks = tags.of(first)
    folder = lease.folder(cloud.settings, marks[tags.LEASE])
    nodes = [_node(cloud, raw, folder) for raw in described]
    ami_ids = {originals.running_ami(raw) for raw in described}
    is_half_swapped = len(ami_ids) > 1 or any(tags.SWAPPING in tags.of(raw) for raw in described)
    kept = [original for raw in described if (original := originals.waiting(raw))]
    return ClusterState(
        name=marks[tags.CLUSTER],
        owner=marks[tags.OWNER],
        nodes=tuple(sorted(nodes, key=lambda node: node.rank)),
        folder=folder,
        created=times.iso(min(raw["LaunchTime"] for raw in described)),
        lease=marks[tags.LEASE],
        image=None if is_half_swapped else marks[tags.IMAGE],
        ami_id=None if is_half_swapped else originals.running_ami(first),
        zone=first["Placement"]["AvailabilityZone"],
        size=int(marks[tags.SIZE]),
        spot=first.get("InstanceLifecycle") == "spot",
        ready=all(map(is_ready, described)),
        ttl=marks[tags.TTL],
        expires=marks.get(tags.EXPIRES),
        options={key.removeprefix(tags.OPTION): value for key, value in marks.items() if key.startswith(tags.OPTION)},
        is_half_swapped=is_half_swapped,
        kept_image=kept[0].image if kept else None,
    )


def cost(cloud: aws.Cloud | None, cluster: ClusterState, seconds: float | None = None) -> float | None:
    """The price of the running nodes in US dollars, for `seconds` or else since they last started."""
    if cloud is None or cluster.lease is None:
        return None
    if seconds is None:
        seconds = (times.now() - times.parse_instant(cluster.created)).total_seconds()
    running = [node.instance_type for node in cluster.nodes if node.state == "running"]
    return prices.of_instances(cloud, running, seconds, cluster.spot)
