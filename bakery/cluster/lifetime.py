"""Stopping, starting, extending and ending a launched cluster."""

import base64
from datetime import datetime

from bakery import aws, remote
from bakery.aws import deadline, instances, leftovers, network, tags
from bakery.aws.lease import Lease
from bakery.aws.leftovers import Leftover
from bakery.cluster import directory, gpu_wait
from bakery.cluster.model import ClusterState
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.remote.fleet import Fleet


def _resources(cloud: aws.Cloud, cluster: ClusterState) -> list[str]:
    """The ids of all that belongs to the cluster's lease."""
    return [item.resource_id for item in leftovers.find(cloud, {f"tag:{tags.LEASE}": cluster.lease})]


def _tag_deadline(cloud: aws.Cloud, cluster: ClusterState, expires: datetime) -> None:
    cloud.ec2.create_tags(Resources=_resources(cloud, cluster), Tags=tags.listed({tags.EXPIRES: times.iso(expires)}))


def _move_deadline(fleet: Fleet, cluster: ClusterState, expires: datetime, patience: float = 0) -> None:
    """Tell the running nodes of a later deadline."""
    scripts = {node: deadline.postponing_command(node.id, expires) for node in cluster.nodes}
    remote.require(fleet.run(scripts, patience=patience), "Setting the time limit")


def _renew_user_data(cloud: aws.Cloud, instance_id: str, expires: datetime) -> None:
    """Put a new deadline into the user data of a stopped instance."""
    stored = cloud.ec2.describe_instance_attribute(InstanceId=instance_id, Attribute="userData")["UserData"]["Value"]
    text = deadline.renewed(base64.b64decode(stored).decode(), times.iso(expires))
    cloud.ec2.modify_instance_attribute(InstanceId=instance_id, UserData={"Value": text.encode()})


def extend(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, by: str) -> None:
    """Add time to the cluster's limit."""
    if cluster.expires is None:
        raise BakeryError(f"{cluster.name} is stopped, so no time is running.", "`bakery cluster start` renews it.")
    expires = times.parse_instant(cluster.expires) + times.parse_duration(by)
    # The nodes first: the tags must never promise more time than the nodes will give.
    _move_deadline(fleet, cluster, expires)
    _tag_deadline(cloud, cluster, expires)


def stop(cloud: aws.Cloud, cluster: ClusterState) -> None:
    """Stop the nodes, and lift their time limit."""
    if cluster.spot:
        raise BadInput(f"{cluster.name} is a spot cluster, which cannot be stopped.", "`bakery cluster down` ends it.")
    with progress.step(f"Stop {cluster.name}"):
        cloud.ec2.stop_instances(InstanceIds=cluster.ids)
        # Its disks are wanted, so a sweep must not take it when the old limit passes.
        cloud.ec2.delete_tags(Resources=_resources(cloud, cluster), Tags=[{"Key": tags.EXPIRES}])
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


def start(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, ttl: str | None) -> None:
    """Start the nodes that are stopped, and give all a new time limit."""
    expires = times.now() + times.parse_duration(ttl or cluster.ttl)
    if cluster.expires:  # the user data of a running node holds the old limit, which can only be raised
        expires = max(expires, times.parse_instant(cluster.expires))
    with progress.step(f"Start {cluster.name}"):
        stopped = [node.id for node in cluster.nodes if node.state in ("stopping", "stopped")]
        if stopped:
            instances.wait_until(cloud, stopped, "stopped")
            # Before the start, or a limit that has passed would end the node as it boots.
            for instance_id in stopped:
                _renew_user_data(cloud, instance_id, expires)
            cloud.ec2.start_instances(InstanceIds=stopped)
        _tag_deadline(cloud, cluster, expires)
        running = instances.wait_until(cloud, cluster.ids, "running")
        if network.route(cloud) == "public":
            running = instances.with_addresses(cloud, cluster.ids)
        admit_caller(cloud, running[0])
        started = directory.of_instances(cloud, running)
        _move_deadline(fleet, started, expires, patience=cloud.timing.longest_boot)
        try:
            gpu_wait.await_usable(cloud, fleet, started)
        except BakeryError as error:
            # Its disks may hold work, so it is not ended as a failed launch is.
            error.remedy += f"\n{cluster.name} runs until {times.iso(expires)}, unless you stop it or take it down."
            raise


def terminate(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> bool:
    """End the nodes and free all that they used. Says whether all is gone, and raises if they may still run."""
    assert cluster.lease
    remains = _remains(cloud, cluster.lease, cluster.name)
    try:
        return remains.release(also=[Leftover("instance", instance_id) for instance_id in cluster.ids], lock=True)
    except aws.FAILURES:
        power_off(fleet, cluster)
        raise


def free_remains(cloud: aws.Cloud, name: str, owner: str | None) -> bool:
    """Free the addresses, groups and key of a cluster whose nodes have ended themselves. Says whether it had any."""
    remains = _remains(cloud, directory.lease_id(cloud, owner or directory.me(cloud), name), name)
    was_launched_here = remains.folder.exists()
    had_any = bool(remains.held() or remains.leftovers())
    remains.release(thorough=was_launched_here, lock=True)
    return had_any


def _remains(cloud: aws.Cloud, lease_id: str, name: str) -> Lease:
    return Lease(cloud, times.now(), lease_id, freed_by=f"bakery cluster down {name}")
