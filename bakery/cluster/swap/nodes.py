"""Looking at a cluster's instances and root volumes before a swap. This changes nothing."""

from dataclasses import dataclass

from bakery import aws
from bakery.aws import instances, lag, root_volumes, tags
from bakery.aws.originals import Original
from bakery.cluster import directory
from bakery.cluster.model import ClusterState
from bakery.cluster.swap import rules
from bakery.core import progress, waiting
from bakery.core.errors import BakeryError
from bakery.core.files import Json


@dataclass(frozen=True)
class Nodes:
    """A running cluster on which no replacement is under way. Each mapping is by instance id."""

    cluster: ClusterState
    described: dict[str, Json]
    roots: dict[str, Json]  # the volumes' entries in DescribeVolumes; a failed task may have left a node without
    waiting: dict[str, Original]  # the originals that are detached

    @property
    def volume_marks(self) -> dict[str, str]:
        """The tags by which the cluster's end, or a sweep, finds a volume that a swap has made or kept."""
        marks = tags.of(next(iter(self.described.values())))
        shared = (tags.RUN, tags.EXPIRES, tags.LEASE, tags.CLUSTER, tags.OWNER, "Name")
        return {key: marks[key] for key in shared if key in marks} | {tags.ROLE: tags.SWAPPED}


def look(cloud: aws.Cloud, cluster: ClusterState) -> Nodes:
    """The cluster's nodes as they are now, once the tasks of a swap that was cut short have ended."""

    def have_ended() -> bool:
        is_quiet = all(map(root_volumes.has_ended, root_volumes.tasks(cloud, cluster.ids)))
        if not is_quiet:
            progress.detail("Waiting for an earlier swap")
        return is_quiet

    waiting.wait_for(have_ended, "an earlier swap", cloud.timing.longest_replacement, cloud.timing.state_pause)
    nodes = lag.until(cloud, lambda: _unless_stale(cloud, cluster))
    if nodes is None:
        raise BakeryError(f"EC2's listings disagree about the root volumes of {cluster.name}.", "Try again.")
    rules.require_running(nodes.cluster)
    return nodes


def _unless_stale(cloud: aws.Cloud, cluster: ClusterState) -> Nodes | None:
    """The nodes, if the listings of instances and of volumes agree. Either may be from before the last swap."""
    live = [raw for raw in instances.describe(cloud, cluster.ids) if not instances.has_ended(raw)]
    if not live:
        raise BakeryError(f"The nodes of {cluster.name} have ended.", "Launch it again.")
    root_ids = {raw["InstanceId"]: root_id for raw in live if (root_id := root_volumes.id_of(raw))}
    originals = {raw["InstanceId"]: original for raw in live if (original := Original.of(raw))}
    volumes = root_volumes.describe(cloud, {*root_ids.values(), *(each.volume_id for each in originals.values())})
    states = {volume_id: volume["State"] for volume_id, volume in volumes.items()}
    if any(states.get(root_id) != "in-use" for root_id in root_ids.values()):
        return None
    return Nodes(
        cluster=directory.of_instances(cloud, live),
        described={raw["InstanceId"]: raw for raw in live},
        roots={node_id: volumes[root_id] for node_id, root_id in root_ids.items()},
        waiting={
            node_id: original
            for node_id, original in originals.items()
            if states.get(original.volume_id) in ("available", "in-use") and original.volume_id != root_ids.get(node_id)
        },
    )
