"""A swap, from its checks to nodes that are ready.

From before the first task until the nodes are ready, they have the tag SWAPPING. So however a swap ends, the cluster
is either seen to be half-swapped or runs the image that its tags name.
"""

from dataclasses import dataclass

from bakery import aws
from bakery.aws import instances, network, root_volumes, tags, warm_rate
from bakery.cluster import efs, gpu_wait, lifetime, options, request, wiring
from bakery.cluster.model import ClusterState
from bakery.cluster.swap import arrival, loan, nodes, replacement, rules
from bakery.cluster.swap.loan import Loan
from bakery.cluster.swap.nodes import Nodes
from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.registry import claims
from bakery.registry.images import Image
from bakery.remote.fleet import Fleet


@dataclass(frozen=True)
class Swap:
    """A swap as it is asked for."""

    image: Image
    await_gpus: bool
    reversible: bool
    loan: Loan | None
    at_warm_rate: bool


def run(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, swap: Swap) -> None:
    """Put the image on the nodes, and make them ready. If they had it before a loan that was cut short, end that."""
    image = swap.image
    with rules.refusing():
        before = nodes.look(cloud, cluster)
    cluster = before.cluster
    if swap.loan is None and loan.was_cut_short(before, image.ami_id):
        loan.put_back(cloud, fleet, before)
        return

    with rules.refusing():
        _check(cloud, before, swap)
        lifetime.admit_caller(cloud, before.described[cluster.ids[0]])
        efs_address = _efs_address(cloud, fleet, before)
        setup = wiring.last_setup(fleet, cluster)
        rate = _announced_rate(cloud, cluster, swap)
        # From the tag on, the nodes themselves keep a prune off the image.
        with claims.holding(cloud, image):
            if swap.loan and swap.loan.original is None:
                swap.loan.original = loan.begin(cloud, fleet, before)
            replacement.mark_under_way(cloud, cluster, image.ami_id)

    # No swap deletes a volume that somebody is to get back.
    is_on_loan = swap.loan is not None or bool(before.waiting)
    requests = {}
    for node_id in cluster.ids:
        keep = is_on_loan and node_id not in before.waiting
        requests[node_id] = root_volumes.from_image(image.ami_id, before.volume_marks, keep, rate)
    replacement.carry_out(cloud, fleet, cluster, requests, image.ssh_user)

    mending = replacement.mending(cluster)
    with arrival.blaming(cloud, cluster, mending):
        if not is_on_loan:
            cloud.ec2.delete_tags(Resources=cluster.ids, Tags=[{"Key": tags.ORIGINAL}])
        after = arrival.log_in(cloud, fleet, cluster, image.name, image.ssh_user, request.least_disk_gib(image.raw))
        _prepare(cloud, fleet, after, efs_address, swap.await_gpus)
    with arrival.blaming(cloud, cluster, mending, "`bakery cluster up` with --setup runs another script."):
        _finish(cloud, fleet, after, setup)


def _check(cloud: aws.Cloud, before: Nodes, swap: Swap) -> None:
    """Raise for all that can be known to stand in the swap's way."""
    cluster = before.cluster
    rules.require_all_nodes(cluster)
    if swap.image.region != cloud.region:
        cause = f"{swap.image.name} is in {swap.image.region}, and {cluster.name} in {cloud.region}."
        raise BakeryError(cause, "`bakery publish` copies an image to other regions.")
    for group in cluster.by_group().values():
        raw = before.described[group[0].id]
        rules.require_fit(swap.image, raw, network.describe_type(cloud, raw["InstanceType"]))
        rules.require_lasting_limit(cluster, instances.user_data(cloud, raw["InstanceId"]), cloud.timing)
    for volume in before.roots.values():
        rules.require_size(swap.image, volume["Size"], swap.reversible)


def _announced_rate(cloud: aws.Cloud, cluster: ClusterState, swap: Swap) -> int | None:
    """The rate at which EBS is to fill the new volumes, if any. The user is told of it."""
    if not (swap.at_warm_rate or cluster.options.get("warm")):
        return None
    rate = warm_rate.for_nodes(cloud, len(cluster.nodes))
    if rate:
        warm_rate.announce(cloud, rate, swap.image.raw)
    return rate


def _efs_address(cloud: aws.Cloud, fleet: Fleet, before: Nodes) -> str | None:
    """The address of the file system that the nodes mount, if they have one."""
    cluster = before.cluster
    if "efs" not in cluster.options:  # the first release recorded no options
        return efs.mounted_address(fleet, cluster.nodes[0])
    if not cluster.options["efs"]:
        return None
    [subnet] = network.find_subnets(cloud, {"subnet-id": before.described[cluster.ids[0]]["SubnetId"]})
    return efs.mount_address(cloud, efs.ensure(cloud, cluster.options["efs"]), subnet)


def _prepare(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, efs_address: str | None, await_gpus: bool) -> None:
    if await_gpus:
        gpu_wait.await_usable(cloud, fleet, cluster)
    wiring.wire(fleet, cluster)
    if efs_address:
        efs.mount(fleet, cluster, efs_address)
    if cluster.options.get("warm"):
        wiring.warm(fleet, cluster)


def _finish(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, setup: str | None) -> None:
    """Run the set-up script. If it fails the cluster is whole all the same, or no `up` could give it another."""

    def record_no_setup() -> None:
        cloud.ec2.create_tags(Resources=cluster.ids, Tags=tags.listed(options.as_tags({"setup": ""})))

    if setup:
        try:
            wiring.run_setup(fleet, cluster, setup)
        except BakeryError:
            record_no_setup()
            replacement.mark_whole(cloud, cluster)
            raise
    elif cluster.options.get("setup"):
        progress.warn(f"The set-up script of {cluster.name} was not found. `bakery cluster up` with --setup runs it.")
        record_no_setup()
    replacement.mark_whole(cloud, cluster)
