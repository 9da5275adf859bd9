"""Finding clusters: launched ones by their tags, adopted ones in BAKERY_HOME."""

import hashlib
import re
import time
from collections import defaultdict

from bakery import aws
from bakery.aws import instances, lag, lease, network, prices, tags
from bakery.cluster.model import ClusterState
from bakery.core import files, times
from bakery.core.files import Json
from bakery.remote import ssh
from bakery.remote.node import Node

KEY = "login.key"
_READY_NODES = "ready-nodes"


def me(cloud: aws.Cloud) -> str:
    """The user's name, or a role's session name, which under SSO is the person's."""
    return cloud.settings.owner or re.split("[/:]", cloud.caller)[-1]


def lease_id(cloud: aws.Cloud, owner: str, name: str) -> str:
    """The same each time, so that what an earlier cluster of this name left can be found."""
    return hashlib.sha256(f"{cloud.is_local} {cloud.account} {cloud.region} {owner} {name}".encode()).hexdigest()[:12]


def is_ready(raw: Json) -> bool:
    return tags.of(raw).get(tags.STATE) == tags.READY


def note_ready(cluster: ClusterState) -> None:
    files.write_atomic(cluster.folder / _READY_NODES, " ".join(node.id for node in cluster.nodes))


def _just_launched(cloud: aws.Cloud, owner: str, name: str) -> list[str]:
    """The nodes of a cluster that this machine launched so lately that a listing may not show them as ready."""
    note = lease.folder(cloud.settings, lease_id(cloud, owner, name)) / _READY_NODES
    if note.exists() and time.time() - note.stat().st_mtime < 2 * cloud.timing.longest_lag:
        return note.read_text().split()
    return []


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


def launched(cloud: aws.Cloud, owner: str | None, name: str | None = None) -> list[ClusterState]:
    """Anyone's, if there is no owner."""
    wanted = {"tag-key": tags.CLUSTER, "instance-state-name": ["pending", "running", "stopping", "stopped"]}
    clusters = defaultdict(list)
    for raw in instances.matching(cloud, wanted):
        marks = tags.of(raw)
        if owner in (None, marks.get(tags.OWNER)) and name in (None, marks[tags.CLUSTER]) and tags.FIRST_RANK in marks:
            clusters[marks[tags.CLUSTER], marks[tags.OWNER]].append(raw)
    return [of_instances(cloud, clusters[key]) for key in sorted(clusters)]


def of_instances(cloud: aws.Cloud, instances: list[Json]) -> ClusterState:
    first, marks = instances[0], tags.of(instances[0])
    folder = lease.folder(cloud.settings, marks[tags.LEASE])

    def node(raw: Json) -> Node:
        own, state, id = tags.of(raw), raw["State"]["Name"], raw["InstanceId"]
        reachable = state == "running" and (network.route(cloud) != "public" or "PublicIpAddress" in raw)
        host = (
            ssh.instance_host(cloud, raw, own[tags.SSH_USER], folder / KEY, folder / "known_hosts")
            if reachable
            else None
        )
        rank = int(own[tags.FIRST_RANK]) + raw["AmiLaunchIndex"]
        return Node(
            rank, own[tags.GROUP], id, raw["PrivateIpAddress"], host, raw["InstanceType"], int(own[tags.GPUS]), state
        )

    return ClusterState(
        name=marks[tags.CLUSTER],
        owner=marks[tags.OWNER],
        nodes=tuple(sorted(map(node, instances), key=lambda node: node.rank)),
        folder=folder,
        created=times.iso(min(raw["LaunchTime"] for raw in instances)),
        lease=marks[tags.LEASE],
        image=marks[tags.IMAGE],
        ami_id=first["ImageId"],
        zone=first["Placement"]["AvailabilityZone"],
        size=int(marks[tags.SIZE]),
        spot=first.get("InstanceLifecycle") == "spot",
        ready=all(map(is_ready, instances)),
        ttl=marks[tags.TTL],
        expires=marks.get(tags.EXPIRES),
    )


def cost(cloud: aws.Cloud | None, cluster: ClusterState, seconds: float | None = None) -> float | None:
    """Of the running nodes, for `seconds` or else since they last started."""
    if cloud is None or cluster.lease is None:
        return None
    if seconds is None:
        seconds = (times.now() - times.parse_instant(cluster.created)).total_seconds()
    running = [node.instance_type for node in cluster.nodes if node.state == "running"]
    return prices.of_instances(cloud, running, seconds, cluster.spot)
