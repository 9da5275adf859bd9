"""Finding clusters: launched ones by their tags, adopted ones in BAKERY_HOME."""

import getpass
import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bakery import aws
from bakery.aws import lag, lease, network, prices, tags
from bakery.cluster.model import DEFAULT_GROUP, ClusterState, check_name
from bakery.core import files, times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.remote import ssh
from bakery.remote.node import Node

NAME = "bakery:cluster"
OWNER = "bakery:owner"
IMAGE = "bakery:image"
GROUP = "bakery:group"
FIRST_RANK = "bakery:first-rank"
SIZE = "bakery:size"
GPUS = "bakery:gpus"
TTL = "bakery:ttl"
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
    if note.exists() and time.time() - note.stat().st_mtime < 2 * lag.longest(cloud):
        return note.read_text().split()
    return []


def launched_by_now(cloud: aws.Cloud, owner: str, name: str) -> list[ClusterState]:
    """Everyone's clusters, from a listing that has caught up with this machine's launch of the named one."""
    expected = set(_just_launched(cloud, owner, name))
    for _ in lag.rounds(cloud, lag.longest(cloud)):
        clusters = launched(cloud, None)
        missing = expected - {node.id for cluster in clusters if cluster.ready for node in cluster.nodes}
        if missing:
            ended = {"instance-id": sorted(missing), "instance-state-name": ["shutting-down", "terminated"]}
            missing -= {raw["InstanceId"] for raw in lease.instances(cloud, ended)}
        if not missing:
            break
    return clusters


def launched(cloud: aws.Cloud, owner: str | None, name: str | None = None) -> list[ClusterState]:
    """Anyone's, if there is no owner."""
    wanted = {"tag-key": NAME, "instance-state-name": ["pending", "running", "stopping", "stopped"]}
    clusters = defaultdict(list)
    for raw in lease.instances(cloud, wanted):
        marks = tags.of(raw)
        if owner in (None, marks.get(OWNER)) and name in (None, marks[NAME]) and FIRST_RANK in marks:
            clusters[marks[NAME], marks[OWNER]].append(raw)
    return [of_instances(cloud, clusters[key]) for key in sorted(clusters)]


def of_instances(cloud: aws.Cloud, instances: list[Json]) -> ClusterState:
    first, marks = instances[0], tags.of(instances[0])
    folder = lease.folder(cloud.settings, marks[tags.LEASE])

    def node(raw: Json) -> Node:
        own, state, id = tags.of(raw), raw["State"]["Name"], raw["InstanceId"]
        reachable = state == "running" and (network.route(cloud) != "public" or "PublicIpAddress" in raw)
        host = ssh.host_of(cloud, raw, own[tags.SSH_USER], folder / KEY, folder / "known_hosts") if reachable else None
        rank = int(own[FIRST_RANK]) + raw["AmiLaunchIndex"]
        return Node(rank, own[GROUP], id, raw["PrivateIpAddress"], host, raw["InstanceType"], int(own[GPUS]), state)

    return ClusterState(
        name=marks[NAME],
        owner=marks[OWNER],
        nodes=tuple(sorted(map(node, instances), key=lambda node: node.rank)),
        folder=folder,
        created=times.iso(min(raw["LaunchTime"] for raw in instances)),
        lease=marks[tags.LEASE],
        image=marks[IMAGE],
        ami_id=first["ImageId"],
        zone=first["Placement"]["AvailabilityZone"],
        size=int(marks[SIZE]),
        spot=first.get("InstanceLifecycle") == "spot",
        ready=all(map(is_ready, instances)),
        ttl=marks[TTL],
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


def _adopted_file(settings: Settings, name: str) -> Path:
    return settings.home / "adopted" / check_name(name) / "cluster.json"


def adopted(settings: Settings, name: str | None = None) -> list[ClusterState]:
    paths = [_adopted_file(settings, name)] if name else sorted(settings.home.glob("adopted/*/cluster.json"))
    return [_of_hosts(path.parent, files.load_versioned(path.read_text(), path)) for path in paths if path.exists()]


def _of_hosts(folder: Path, stored: Json) -> ClusterState:
    key, nodes = Path(stored["key"]) if stored["key"] else None, []
    for rank, (address, private) in enumerate(stored["hosts"]):
        host = ssh.Host(address, stored["port"], stored["user"], key, (), folder / "known_hosts", address)
        nodes.append(Node(rank, DEFAULT_GROUP, address, private, host, gpus=stored["gpus"]))
    return ClusterState(folder.name, getpass.getuser(), tuple(nodes), folder, stored["created"], size=len(nodes))


def describe_hosts(
    settings: Settings,
    name: str,
    hosts: Sequence[str],
    private: Sequence[str],
    user: str,
    key: Path | None,
    port: int,
    gpus: int,
) -> tuple[ClusterState, Json]:
    """A cluster of existing hosts, and the document that `remember` stores once they have answered."""
    if private and len(private) != len(hosts):
        raise BadInput(f"There are {len(hosts)} hosts and {len(private)} private addresses.", "List one for each.")
    if key and not key.is_file():
        raise BadInput(f"The key {key} does not exist.", "Check the path, or leave it out to use your SSH agent.")
    for word in (*hosts, *private, user):
        if not re.fullmatch(r"\w[\w.:-]*", word, re.ASCII):
            raise BadInput(f"'{word}' is not a host name, address or user name.", "Correct it.")
    stored: Json = {
        "user": user,
        "key": key and str(key.absolute()),
        "port": port,
        "gpus": gpus,
        "created": times.iso(),
    }
    stored |= {"hosts": list(zip(hosts, private or hosts, strict=True))}
    return _of_hosts(_adopted_file(settings, name).parent, stored), stored


def remember(cluster: ClusterState, stored: Json) -> None:
    files.write_atomic(cluster.folder / "cluster.json", files.dump_versioned(stored))


def read_addresses(path: Path) -> list[str]:
    """Separated by white space or commas, with # comments."""
    seen: dict[str, int] = {}
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        for word in line.partition("#")[0].replace(",", " ").replace(";", " ").split():
            word = word.strip("\"'").lower()
            if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", word):
                raise BadInput(f"{path}:{number}: '{word}' is not a host name or address.", "List only addresses.")
            if word in seen:
                raise BadInput(f"{path}:{number}: {word} is also on line {seen[word]}.", "List each host once.")
            seen[word] = number
    if not seen:
        raise BadInput(f"{path}:1: there is no address.", "List the hosts, separated by white space.")
    return list(seen)
