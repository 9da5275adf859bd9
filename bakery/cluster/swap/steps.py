"""A swap from its checks to nodes that are ready, and putting a borrowed cluster's own disks back.

From before the first task until the nodes are ready, they have the tag SWAPPING. So however a swap ends, the cluster
is either seen to be half-swapped or runs the image that its tags name.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta

from bakery import aws, remote
from bakery.aws import instances, network, originals, root_volumes, tags
from bakery.aws.originals import Original
from bakery.cluster import SCRIPTS, directory, efs, gpu_wait, lifetime, options, request, wiring
from bakery.cluster.model import ClusterState
from bakery.cluster.swap import nodes, replacement, rules
from bakery.cluster.swap.nodes import Nodes
from bakery.core import progress, shell, times
from bakery.core.errors import BakeryError, NoCapacity
from bakery.core.files import Json
from bakery.registry import claims
from bakery.registry.images import Image
from bakery.remote.fleet import Fleet


@dataclass
class Loan:
    """The use of somebody's cluster for a while, after which they get their disks back."""

    original: Original | None = None  # one of their volumes, once a swap may have detached them


@dataclass(frozen=True)
class Swap:
    """A swap as it is asked for."""

    image: Image
    await_gpus: bool
    reversible: bool
    loan: Loan | None


def run(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, swap: Swap) -> None:
    """Put the image on the nodes, and make them ready. Without a loan, an image that waits gets its disks back."""
    image = swap.image
    with rules.refusing():
        before = nodes.look(cloud, cluster)
    if swap.loan is None and image.ami_id in {original.ami_id for original in before.waiting.values()}:
        _put_back(cloud, fleet, before)
        return

    with rules.refusing():
        _check(cloud, before, swap)
        lifetime.admit_caller(cloud, before.described[before.cluster.ids[0]])
        efs_address = _efs_address(cloud, fleet, before)
        if swap.loan and swap.loan.original is None:
            swap.loan.original = _begin_loan(cloud, fleet, before)
        # From the tag on, the nodes themselves keep a prune off the image.
        with claims.holding(cloud, image):
            _tag(cloud, before.cluster.ids, {tags.SWAPPING: image.ami_id})

    # Whatever the swap, it never deletes a volume that somebody is to get back.
    is_on_loan = swap.loan is not None or bool(before.waiting)
    requests = {}
    for node_id in before.cluster.ids:
        keep = is_on_loan and node_id not in before.waiting
        requests[node_id] = root_volumes.from_image(image.ami_id, before.volume_marks, keep)
    _replace(cloud, fleet, before, requests, image.ssh_user)

    with _part_way(cloud, before.cluster):
        if not is_on_loan:
            _untag(cloud, before.cluster.ids, tags.ORIGINAL)
        disk_gib = options.as_tags({"disk_gib": str(request.least_disk_gib(image.raw))})
        after = _log_in(cloud, fleet, before, {tags.IMAGE: image.name, tags.SSH_USER: image.ssh_user} | disk_gib)
        _prepare(cloud, fleet, after, efs_address, swap.await_gpus)
        _run_setup(cloud, fleet, after)
        _untag(cloud, after.ids, tags.SWAPPING)


def _check(cloud: aws.Cloud, before: Nodes, swap: Swap) -> None:
    """Raise for all that can be known to stand in the swap's way."""
    cluster = before.cluster
    rules.require_all_nodes(cluster)
    if swap.image.region != cloud.region:
        cause = f"{swap.image.name} is in {swap.image.region}, and {cluster.name} in {cloud.region}."
        raise BakeryError(cause, "`bakery publish` copies an image to other regions.")
    done_by = times.now() + timedelta(seconds=cloud.timing.longest_replacement + cloud.timing.longest_boot)
    for group in cluster.by_group().values():
        raw = before.described[group[0].id]
        rules.require_fit(swap.image, raw, network.describe_type(cloud, raw["InstanceType"]))
        rules.require_lasting_limit(cluster, instances.user_data(cloud, raw["InstanceId"]), done_by)
    for volume in before.roots.values():
        rules.require_size(swap.image, volume["Size"], swap.reversible)


def _efs_address(cloud: aws.Cloud, fleet: Fleet, before: Nodes) -> str | None:
    """The address of the file system that the nodes mount, if they have one."""
    cluster = before.cluster
    if "efs" not in cluster.options:  # the first release recorded no options
        return efs.mounted_address(fleet, cluster.nodes[0])
    if not cluster.options["efs"]:
        return None
    [subnet] = network.find_subnets(cloud, {"subnet-id": before.described[cluster.ids[0]]["SubnetId"]})
    return efs.mount_address(cloud, efs.ensure(cloud, cluster.options["efs"]), subnet)


def _begin_loan(cloud: aws.Cloud, fleet: Fleet, before: Nodes) -> Original:
    """Make sure that the nodes' volumes can be put back, and tag them and the nodes so that neither is forgotten."""
    cluster = before.cluster
    if cluster.kept_image and before.waiting:
        cause = f"The disks that {cluster.name} had with {cluster.kept_image} still wait to be put back."
        raise BakeryError(cause, put_back_hint(cluster.name, cluster.kept_image))
    if cluster.image is None or cluster.ami_id is None:
        raise BakeryError(replacement.mending(cluster))
    if not root_volumes.can_put_back(cloud):
        raise BakeryError("This boto3 cannot put a root volume back.", "Upgrade it: `pip install --upgrade boto3`.")
    script = shell.script(SCRIPTS / "running-jobs.sh")
    for outcome in remote.require(fleet.run(dict.fromkeys(cluster.nodes, script)), "Looking for detached jobs"):
        if jobs := outcome.stdout.split():
            cause = f"A swap reboots the nodes, and the job {jobs[0]} runs on {outcome.node}."
            raise BakeryError(cause, f"`bakery cluster logs {cluster.name} {jobs[0]} --follow` waits for its end.")
    _tag(cloud, [volume["VolumeId"] for volume in before.roots.values()], before.volume_marks)
    for node in cluster.nodes:
        original = Original(before.roots[node.id]["VolumeId"], cluster.ami_id, cluster.image, node.require_host().user)
        _tag(cloud, [node.id], original.as_tag)
    return original


def put_back_hint(name: str, image: str) -> str:
    return f"`bakery cluster swap {name} --image {image}` puts them back."


def end_loan(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    """Put back the volumes that the swaps of a loan have detached."""
    before = nodes.look(cloud, cluster)
    if before.waiting or before.cluster.is_half_swapped:
        _put_back(cloud, fleet, before)


def _put_back(cloud: aws.Cloud, fleet: Fleet, before: Nodes) -> None:
    """Give each node its original volume again. That holds all that a launch put on it, so none of it is repeated."""
    cluster = before.cluster
    progress.detail("Putting the original root volumes back")
    with rules.refusing():
        original = _require_originals(cloud, before)
        lifetime.admit_caller(cloud, before.described[cluster.ids[0]])
        _tag(cloud, cluster.ids, {tags.SWAPPING: original.ami_id})
    requests = {node_id: root_volumes.from_volume(each.volume_id) for node_id, each in before.waiting.items()}
    if requests:
        _replace(cloud, fleet, before, requests, original.ssh_user)
    with _part_way(cloud, cluster):
        size = root_volumes.describe(cloud, [original.volume_id])[original.volume_id]["Size"]
        marks = {tags.IMAGE: original.image, tags.SSH_USER: original.ssh_user}
        after = _log_in(cloud, fleet, before, marks | options.as_tags({"disk_gib": str(size)}))
        wiring.wire(fleet, after)
        _untag(cloud, after.ids, tags.SWAPPING)
    try:
        gpu_wait.await_usable(cloud, fleet, after)
    except remote.NodeFailure as error:  # the files are back, which is what was promised
        progress.warn(error.message)


def _require_originals(cloud: aws.Cloud, before: Nodes) -> Original:
    """Raise unless each node has its original or can get it back. Gives one of them, since all have one image."""
    found = []
    for node in before.cluster.nodes:
        raw = before.described[node.id]
        original = Original.of(raw)
        if original is None or (originals.waiting(raw) and node.id not in before.waiting):
            raise BakeryError(f"The original root volume of {node} is gone.", "Swap to another image.")
        found.append(original)
    if not root_volumes.can_put_back(cloud):
        raise BakeryError("This boto3 cannot put a root volume back.", "Upgrade it: `pip install --upgrade boto3`.")
    return found[0]


def _replace(cloud: aws.Cloud, fleet: Fleet, before: Nodes, requests: Mapping[str, Json], ssh_user: str) -> None:
    """Replace the volumes. After a refusal, a cluster that was whole is whole again."""
    try:
        replacement.carry_out(cloud, fleet, before.cluster, requests, ssh_user)
    except rules.SwapRefused:
        if not before.cluster.is_half_swapped:
            _untag(cloud, before.cluster.ids, tags.SWAPPING)
        raise


@contextmanager
def _part_way(cloud: aws.Cloud, cluster: ClusterState) -> Iterator[None]:
    """Wrap the work on the new disks. A failure is the image's, unless AWS failed or took a node."""
    try:
        try:
            yield
        except BakeryError as error:
            replacement.require_alive(cloud, cluster)
            ranks = error.ranks if isinstance(error, remote.NodeFailure) else [node.rank for node in cluster.nodes]
            remedy = f"{error.remedy}\n{replacement.mending(cluster)}".strip()
            raise remote.NodeFailure(error.message, remedy, error.details, ranks) from error
    except aws.ERRORS as error:
        raise NoCapacity(aws.explain(error).message, replacement.mending(cluster)) from error


def _log_in(cloud: aws.Cloud, fleet: Fleet, before: Nodes, marks: dict[str, str]) -> ClusterState:
    """Tag the nodes with what their disks hold now, and wait for their boot. Gives the cluster as it is now."""
    ids = before.cluster.ids
    _tag(cloud, ids, marks)
    described = instances.describe_changed(cloud, ids, lambda raw: marks.items() <= tags.of(raw).items())
    after = directory.of_instances(cloud, described)
    for node in after.nodes:  # a swap that was killed has left the key of an earlier disk
        node.require_host().forget_key()
    fleet.close()
    # A stale listing must not shorten the limit.
    after = replace(after, expires=max(str(before.cluster.expires), after.expires or ""))
    wiring.await_first_boot(cloud, fleet, after)
    return after


def _prepare(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, efs_address: str | None, await_gpus: bool) -> None:
    if await_gpus:
        gpu_wait.await_usable(cloud, fleet, cluster)
    wiring.wire(fleet, cluster)
    if efs_address:
        efs.mount(fleet, cluster, efs_address)
    if cluster.options.get("warm"):
        wiring.warm(fleet, cluster)


def _run_setup(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    text = wiring.last_setup(cluster)
    if text:
        wiring.run_setup(fleet, cluster, text)
    elif cluster.options.get("setup"):
        progress.warn(f"The set-up script of {cluster.name} is not on this machine. `cluster up --setup` runs it.")
        _tag(cloud, cluster.ids, options.as_tags({"setup": ""}))


def _tag(cloud: aws.Cloud, ids: list[str], marks: Mapping[str, str]) -> None:
    cloud.ec2.create_tags(Resources=ids, Tags=tags.listed(marks))


def _untag(cloud: aws.Cloud, ids: list[str], key: str) -> None:
    cloud.ec2.delete_tags(Resources=ids, Tags=[{"Key": key}])
