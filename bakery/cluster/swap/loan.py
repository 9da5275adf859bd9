"""Borrowing somebody's cluster: setting their root volumes aside, and putting them back."""

from dataclasses import dataclass

from bakery import aws, remote
from bakery.aws import deadline, instances, originals, root_volumes, tags
from bakery.aws.originals import Original
from bakery.cluster import SCRIPTS, gpu_wait, lifetime, wiring
from bakery.cluster.model import ClusterState
from bakery.cluster.swap import arrival, nodes, replacement, rules
from bakery.cluster.swap.nodes import Nodes
from bakery.core import progress, shell
from bakery.core.errors import BakeryError
from bakery.remote.fleet import Fleet


@dataclass
class Loan:
    """The use of somebody's cluster for a while, after which they get their disks back."""

    original: Original | None = None  # one of their volumes, once a swap may have detached them


def put_back_hint(name: str, image: str) -> str:
    return f"`bakery cluster swap {name} --image {image}` puts them back."


def hint_if_in_doubt(name: str, image: str) -> str:
    """The remedy where the disks may be back already, or may never have left. A swap would then erase them."""
    condition = f"If `bakery cluster ls` shows {name} as half-swapped or warns of its disks"
    return f"{condition}, {put_back_hint(name, image)} Otherwise it has them, and that swap would erase them."


def begin(cloud: aws.Cloud, fleet: Fleet, before: Nodes) -> Original:
    """Make sure that the volumes can be put back, and tag them and the nodes so that no crash loses them."""
    cluster = before.cluster
    if cluster.kept_image and before.waiting:
        cause = f"The disks that {cluster.name} had with {cluster.kept_image} are still set aside."
        raise BakeryError(cause, put_back_hint(cluster.name, cluster.kept_image))
    if cluster.image is None or cluster.ami_id is None:
        raise BakeryError(replacement.mending_later(cluster))
    _require_recent_boto3(cloud)
    _refuse_running_jobs(fleet, cluster)
    scripts = {node: deadline.setting_aside_command(node.id) for node in cluster.nodes}
    remote.require(fleet.run(scripts), "Preparing the disks to be set aside")

    volume_ids = [volume["VolumeId"] for volume in before.roots.values()]
    cloud.ec2.create_tags(Resources=volume_ids, Tags=tags.listed(before.volume_marks))
    for node in cluster.nodes:
        volume_id = before.roots[node.id]["VolumeId"]
        original = Original(volume_id, cluster.ami_id, cluster.image, node.require_host().user, str(cluster.expires))
        cloud.ec2.create_tags(Resources=[node.id], Tags=tags.listed(original.as_tag))
    return original


def _require_recent_boto3(cloud: aws.Cloud) -> None:
    if not root_volumes.can_put_back(cloud):
        raise BakeryError("This boto3 cannot put a root volume back.", "Upgrade it: `pip install --upgrade boto3`.")


def _refuse_running_jobs(fleet: Fleet, cluster: ClusterState) -> None:
    script = remote.question(shell.script(SCRIPTS / "running-jobs.sh"))
    for outcome in remote.require(fleet.run(dict.fromkeys(cluster.nodes, script)), "Looking for detached jobs"):
        if jobs := outcome.answer.split():
            cause = f"A swap reboots the nodes, and the job {jobs[0]} runs on {outcome.node}."
            raise BakeryError(cause, f"`bakery cluster logs {cluster.name} {jobs[0]} --follow` waits for its end.")


def was_cut_short(before: Nodes, ami_id: str) -> bool:
    """Whether a loan of a cluster that ran this AMI has not ended, so that a swap to it should end the loan."""
    if any(original.ami_id == ami_id for original in before.waiting.values()):
        return True
    # It may have been killed just before the volumes were detached, or just after they were put back.
    attached = [originals.attached(raw) for raw in before.described.values()]
    return before.cluster.is_half_swapped and all(original and original.ami_id == ami_id for original in attached)


def end(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    """Put back the volumes that the swaps of a loan have detached."""
    before = nodes.look(cloud, cluster)
    if before.cluster.kept_image or before.cluster.is_half_swapped:
        put_back(cloud, fleet, before)


def put_back(cloud: aws.Cloud, fleet: Fleet, before: Nodes) -> None:
    """Give each node its original volume again. That holds all that a launch put on it, so none of it is repeated."""
    cluster = before.cluster
    progress.detail("Putting the original root volumes back")
    with rules.refusing():
        original = _require_originals(before)
        _require_recent_boto3(cloud)
        user_data = instances.user_data(cloud, cluster.ids[0])
        rules.require_lasting_limit(cluster, user_data, cloud.timing, on_disk=original.expires)
        gib = root_volumes.describe(cloud, [original.volume_id])[original.volume_id]["Size"]
        lifetime.admit_caller(cloud, before.described[cluster.ids[0]])
        replacement.mark_under_way(cloud, cluster, original.ami_id)

    requests = {node_id: root_volumes.from_volume(each.volume_id) for node_id, each in before.waiting.items()}
    replacement.carry_out(cloud, fleet, cluster, requests, original.ssh_user)
    with arrival.blaming(cloud, cluster, put_back_hint(cluster.name, original.image)):
        after = arrival.log_in(cloud, fleet, cluster, original.image, original.ssh_user, gib)
        wiring.wire(fleet, after)
        replacement.mark_whole(cloud, after)
    try:
        gpu_wait.await_usable(cloud, fleet, after)
    except remote.NodeFailure as error:  # the files are back, which is what was promised
        progress.warn(error.message)


def _require_originals(before: Nodes) -> Original:
    """Raise unless each node has its original or can get it back. Gives one of them, since all have one image."""
    found = []
    for node in before.cluster.nodes:
        original = before.waiting.get(node.id) or originals.attached(before.described[node.id])
        if original is None:
            raise BakeryError(f"The original root volume of {node} is gone.", "Swap to another image.")
        found.append(original)
    return found[0]
