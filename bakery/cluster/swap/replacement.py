"""Having EC2 replace the nodes' root volumes, and telling each new disk of the time limit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from bakery import aws
from bakery.aws import instances, root_volumes, tags, warm_rate
from bakery.cluster import lifetime, wiring
from bakery.cluster.model import ClusterState
from bakery.cluster.swap.rules import SwapRefused
from bakery.core import interrupts, progress, waiting
from bakery.core.errors import BakeryError, NoCapacity
from bakery.core.files import Json
from bakery.remote.fleet import Fleet
from bakery.remote.node import Node

_LOGIN_TIMEOUT = 60


def mending(cluster: ClusterState) -> str:
    """The remedy for a swap that has failed part-way."""
    return f"{cluster.name} is half-swapped. `bakery cluster swap {cluster.name} --image IMAGE` mends it."


def mending_later(cluster: ClusterState) -> str:
    """The remedy for a cluster that is found half-swapped. Its owner may have lent it, and never asked for a swap."""
    own_image = cluster.kept_image or "the image that it had before"
    return f"{mending(cluster)} If a gate had borrowed it, only {own_image} brings its files back."


def broken_off(error: Exception, how_to_mend: str) -> NoCapacity:
    """The error for a swap that AWS has failed part-way. The cause's own remedy, such as a login, comes first."""
    cause = aws.explain(error)
    return NoCapacity(cause.message, f"{cause.remedy}\n{how_to_mend}".strip())


def mark_under_way(cloud: aws.Cloud, cluster: ClusterState, ami_id: str) -> None:
    """Show the cluster as half-swapped, and the AMI as in use."""
    cloud.ec2.create_tags(Resources=cluster.ids, Tags=tags.listed({tags.SWAPPING: ami_id}))


def mark_whole(cloud: aws.Cloud, cluster: ClusterState) -> None:
    cloud.ec2.delete_tags(Resources=cluster.ids, Tags=[{"Key": tags.SWAPPING}])


def carry_out(
    cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, requests: Mapping[str, Json], ssh_user: str
) -> None:
    """Make the request of each instance id, and wait for the tasks. The new disks let `ssh_user` in.

    Raises SwapRefused if every node is left with the disk that it had, and NoCapacity after any other failure.
    """
    try:
        refusal = _replace(cloud, fleet, cluster, requests, ssh_user)
        if refusal and not cluster.is_half_swapped:
            mark_whole(cloud, cluster)
    except NoCapacity:  # a node is gone, which no swap mends
        raise
    except aws.FAILURES as error:
        raise broken_off(error, mending(cluster)) from error
    if refusal:
        raise SwapRefused.because_of(refusal)


def _replace(
    cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, requests: Mapping[str, Json], ssh_user: str
) -> BakeryError | None:
    """Replace the volumes. Gives the reason if none was replaced, and raises if only some were."""
    # Shielded, so that Ctrl-C leaves all nodes on their way to one image.
    with interrupts.shielded():
        tasks, refusal = _start(cloud, requests)
        # Already now, or after a kill `extend`, `start` and `exec` would take the new disks for impostors.
        for node in cluster.nodes:
            if node.id in tasks.values():
                node.require_host().forget_key()
    if not tasks:
        return refusal
    fleet.close()
    states = _await_tasks(cloud, fleet, cluster, set(tasks), ssh_user)
    failed = [str(node) for node in cluster.nodes if node.id in states and states[node.id] != root_volumes.SUCCEEDED]
    cause = f"EC2 could not replace the root volume of {', '.join(failed)}."
    if set(states.values()) == {root_volumes.FAILED_HARMLESSLY}:
        wiring.await_first_boot(cloud, fleet, cluster)
        return BakeryError(cause, "The nodes were rebooted on their own disks. Check that you may use the KMS key.")
    if failed:
        raise BakeryError(cause)
    if refusal:
        raise BakeryError(refusal.message, refusal.remedy)
    return None


def _start(cloud: aws.Cloud, requests: Mapping[str, Json]) -> tuple[dict[str, str], BakeryError | None]:
    """Start tasks until EC2 refuses one. Gives their instances' ids by their own, and that refusal."""
    tasks = {}
    for instance_id, request in requests.items():
        try:
            task_id = warm_rate.or_without(partial(root_volumes.start_task, cloud, instance_id), request)
            tasks[task_id] = instance_id
        except aws.ClientError as error:
            # After a fault of the server's, the task may have started all the same.
            if aws.is_the_servers_fault(error):
                raise
            return tasks, aws.explain(error)
    return tasks, None


def _await_tasks(
    cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, task_ids: set[str], ssh_user: str
) -> dict[str, str]:
    """Wait for the tasks, and give the state in which each ended, by instance id.

    One task may take minutes longer than another, and a new disk does not wait that long to hear of the limit.
    """
    progress.detail("Waiting for EC2 to replace the root volumes")
    nodes = {node.id: node for node in cluster.nodes}
    states: dict[str, str] = {}
    without_limit: set[Node] = set()

    def have_ended() -> bool:
        for task in root_volumes.tasks(cloud, cluster.ids):
            node = nodes[task["InstanceId"]]
            if task["ReplaceRootVolumeTaskId"] in task_ids and node.id not in states and root_volumes.has_ended(task):
                states[node.id] = task["TaskState"]
                if task["TaskState"] == root_volumes.SUCCEEDED:
                    without_limit.add(_on_new_disk(cloud, node, ssh_user))
        require_alive(cloud, cluster)
        if len(states) == len(task_ids):
            return True
        scripts = {node: lifetime.limit_script(cloud, node, cluster.require_limit()) for node in without_limit}
        for outcome in fleet.run(scripts, timeout=_LOGIN_TIMEOUT):
            if outcome.ok:
                without_limit.remove(outcome.node)
        return False

    waiting.wait_for(have_ended, "the new root volumes", cloud.timing.longest_replacement, cloud.timing.state_pause)
    return states


def _on_new_disk(cloud: aws.Cloud, node: Node, ssh_user: str) -> Node:
    """Note that a node has another host key and perhaps another user, and give it as it is reached from now on."""
    host = node.require_host()
    host.forget_key()
    if ssh_user != host.user:
        cloud.ec2.create_tags(Resources=[node.id], Tags=tags.listed({tags.SSH_USER: ssh_user}))
    return replace(node, host=replace(host, user=ssh_user))


def require_alive(cloud: aws.Cloud, cluster: ClusterState) -> None:
    """Raise NoCapacity if a node has ended or was stopped."""
    for raw in instances.describe(cloud, cluster.ids):
        if raw["State"]["Name"] not in ("pending", "running"):
            cause = f"{cluster.name} lost a node during the swap: {instances.why_ended(raw)}."
            raise NoCapacity(cause, "`bakery cluster ls` shows what is left of it.")
