"""Stopping, starting, extending and ending a launched cluster."""

from datetime import datetime, timedelta

from bakery import aws, remote
from bakery.aws import deadline, instances, leftovers, network, tags
from bakery.aws.leftovers import Leftover
from bakery.cluster import directory, gpu_wait, namesakes, options
from bakery.cluster.model import ClusterState
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.remote.fleet import Fleet
from bakery.remote.node import Node


def _resources(cloud: aws.Cloud, cluster: ClusterState) -> list[str]:
    """The ids of all that belongs to the cluster's lease."""
    return [item.resource_id for item in leftovers.find(cloud, {f"tag:{tags.LEASE}": cluster.lease})]


def _tag_deadline(cloud: aws.Cloud, cluster: ClusterState, expires: datetime) -> None:
    cloud.ec2.create_tags(Resources=_resources(cloud, cluster), Tags=tags.listed({tags.EXPIRES: times.iso(expires)}))


def _untag_deadline(cloud: aws.Cloud, cluster: ClusterState) -> None:
    cloud.ec2.delete_tags(Resources=_resources(cloud, cluster), Tags=[{"Key": tags.EXPIRES}])


def limit_script(cloud: aws.Cloud, node: Node, expires: datetime) -> str:
    """The script that gives a running node this limit, unless its user data holds a later one."""
    arming = deadline.arming_command(node.id, times.iso(expires), cloud.timing.renewal_grace)
    return f"{deadline.postponing_command(node.id, expires)} && {arming}"


def _move_deadline(
    cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, expires: datetime, patience: float = 0
) -> None:
    """Tell the running nodes of a later deadline. Each is armed again, since it may have booted without cloud-init."""
    scripts = {node: limit_script(cloud, node, expires) for node in cluster.nodes}
    remote.require(fleet.run(scripts, patience=patience), "Setting the time limit")


def confirm_deadline(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    """Arm the nodes again with the limit that they have. Those that the first release launched keep none on disk."""
    assert cluster.expires
    grace = cloud.timing.renewal_grace
    scripts = {node: deadline.arming_command(node.id, cluster.expires, grace) for node in cluster.nodes}
    for outcome in fleet.run(scripts):
        if not outcome.ok:
            progress.warn(f"Could not confirm the time limit: {outcome}. Is its disk full?")
    _end_at_power_off(cloud, cluster)  # in case a start was cut short


def _end_at_power_off(cloud: aws.Cloud, cluster: ClusterState) -> None:
    if cluster.spot:  # it can do nothing else
        return
    for instance_id in cluster.ids:
        _set_shutdown_behaviour(cloud, instance_id, "terminate")


def _set_shutdown_behaviour(cloud: aws.Cloud, instance_id: str, behaviour: str) -> None:
    with aws.tolerating("UnsupportedOperation"):  # not every market offers the choice
        cloud.ec2.modify_instance_attribute(
            InstanceId=instance_id, InstanceInitiatedShutdownBehavior={"Value": behaviour}
        )


def _renew_user_data(cloud: aws.Cloud, instance_id: str, expires: datetime) -> None:
    """Put a new deadline into the user data of a stopped instance."""
    text = instances.user_data(cloud, instance_id)
    old = deadline.of(text)
    # Without cloud-init the node boots with its old limit. If we then fail to log in, that must not cost its disk.
    if old is None or old < times.now() + timedelta(seconds=cloud.timing.longest_boot):
        _set_shutdown_behaviour(cloud, instance_id, "stop")
    renewed = deadline.renewed(text, times.iso(expires))
    cloud.ec2.modify_instance_attribute(InstanceId=instance_id, UserData={"Value": renewed.encode()})


def extend(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, by: str) -> None:
    """Add time to the cluster's limit, or to the present if that has passed."""
    if cluster.expires is None:
        raise BakeryError(f"{cluster.name} is stopped, so no time is running.", "`bakery cluster start` renews it.")
    since = max(times.parse_instant(cluster.expires), times.now())
    postpone(cloud, fleet, cluster, since + times.parse_duration(by))


def postpone(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, expires: datetime) -> None:
    """Give a running cluster a later limit."""
    # The nodes first: the tags must never promise more time than the nodes will give.
    _move_deadline(cloud, fleet, cluster, expires)
    _tag_deadline(cloud, cluster, expires)


def stop(cloud: aws.Cloud, cluster: ClusterState) -> None:
    """Stop the nodes, and lift their time limit."""
    if cluster.spot:
        raise BadInput(f"{cluster.name} is a spot cluster, which cannot be stopped.", "`bakery cluster down` ends it.")
    with progress.step(f"Stop {cluster.name}"):
        cloud.ec2.stop_instances(InstanceIds=cluster.ids)
        # Its disks are wanted, and the first release's sweep would take it when the old limit passes.
        _untag_deadline(cloud, cluster)
        instances.wait_until(cloud, cluster.ids, "stopped")


def power_off(fleet: Fleet, cluster: ClusterState) -> None:
    """End the nodes over SSH, for when AWS cannot be asked: a node that powers off is terminated."""
    script = "sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 /bin/systemctl poweroff"
    with interrupts.shielded():
        outcomes = fleet.run(dict.fromkeys(cluster.nodes, script), timeout=30)
    ended = len([outcome for outcome in outcomes if outcome.ok])
    remedy = f"`bakery cluster down {cluster.name}` frees the rest."
    progress.warn(f"AWS did not end {cluster.name}; {ended} of {len(outcomes)} nodes were ended over SSH. {remedy}")


def admit_caller(cloud: aws.Cloud, raw: Json) -> None:
    """Open SSH on a node's group to the caller, whose address may have changed since the launch."""
    [subnet] = network.find_subnets(cloud, {"subnet-id": raw["SubnetId"]})
    network.allow_ssh(cloud, raw["SecurityGroups"][0]["GroupId"], subnet)


def start(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, ttl: str | None, await_gpus: bool = True) -> None:
    """Start the nodes that are stopped, and give all a new time limit."""
    expires = times.now() + times.parse_duration(ttl or cluster.ttl)
    if cluster.expires and cluster.is_timed:  # a running node's user data holds the old limit, which can only be raised
        expires = max(expires, times.parse_instant(cluster.expires))
    with progress.step(f"Start {cluster.name}"):
        stopped = [node.id for node in cluster.nodes if node.state in ("stopping", "stopped")]
        if stopped:
            instances.wait_until(cloud, stopped, "stopped")
        # Before the start, or a limit that has passed would end a node as it boots, or let a sweep take it.
        for instance_id in stopped:
            _renew_user_data(cloud, instance_id, expires)
        _tag_deadline(cloud, cluster, expires)
        cloud.ec2.create_tags(Resources=cluster.ids, Tags=tags.listed(options.as_tags({"ttl": ttl or cluster.ttl})))
        if stopped:
            _start_instances(cloud, cluster, stopped)
        running = instances.wait_until(cloud, cluster.ids, "running")
        if network.route(cloud) == "public":
            running = instances.with_addresses(cloud, cluster.ids)
        admit_caller(cloud, running[0])
        started = directory.of_instances(cloud, running)
        _move_deadline(cloud, fleet, started, expires, patience=cloud.timing.longest_boot)
        _end_at_power_off(cloud, started)
        if not await_gpus:
            return
        try:
            gpu_wait.await_usable(cloud, fleet, started)
        except BakeryError as error:
            # Its disks may hold work, so it is not ended as a failed launch is.
            error.remedy += f"\n{cluster.name} runs until {times.iso(expires)}, unless you stop it or take it down."
            raise


def _start_instances(cloud: aws.Cloud, cluster: ClusterState, ids: list[str]) -> None:
    try:
        cloud.ec2.start_instances(InstanceIds=ids)
    except aws.ClientError:
        if not cluster.is_timed:  # it stays stopped, and so without a limit
            _untag_deadline(cloud, cluster)
        raise


def terminate(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> bool:
    """End the nodes and free all that they used. Says whether all is gone, and raises if they may still run."""
    assert cluster.lease
    remains = namesakes.lease_of(cloud, cluster.lease, cluster.name)
    try:
        return remains.release(also=[Leftover("instance", instance_id) for instance_id in cluster.ids], lock=True)
    except aws.FAILURES:
        power_off(fleet, cluster)
        raise
