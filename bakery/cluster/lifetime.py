"""Stopping, starting and extending a launched cluster."""

import base64
from datetime import datetime

from bakery import aws, remote
from bakery.aws import deadline, instances, leftovers, network, tags
from bakery.cluster import directory, gpu_wait
from bakery.cluster.model import ClusterState
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.remote.fleet import Fleet


def _ids(cluster: ClusterState) -> list[str]:
    return [node.id for node in cluster.nodes]


def _resources(cloud: aws.Cloud, cluster: ClusterState) -> list[str]:
    return [item.resource_id for item in leftovers.find(cloud, {f"tag:{tags.LEASE}": cluster.lease})]


def _tag_deadline(cloud: aws.Cloud, cluster: ClusterState, expires: datetime) -> None:
    cloud.ec2.create_tags(Resources=_resources(cloud, cluster), Tags=tags.listed({tags.EXPIRES: times.iso(expires)}))


def _move_deadline(fleet: Fleet, cluster: ClusterState, expires: datetime, patience: float = 0) -> None:
    scripts = {node: f"echo {expires.timestamp():.0f} | sudo tee {deadline.MOVED}{node.id}" for node in cluster.nodes}
    remote.require(fleet.run(scripts, patience=patience), "Setting the time limit")


def extend(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, by: str) -> None:
    if cluster.expires is None:
        raise BakeryError(f"{cluster.name} is stopped, so no time is running.", "`bakery cluster start` renews it.")
    expires = times.parse_instant(cluster.expires) + times.parse_duration(by)
    # The nodes first: the tags must never promise more time than the nodes will give.
    _move_deadline(fleet, cluster, expires)
    _tag_deadline(cloud, cluster, expires)


def stop(cloud: aws.Cloud, cluster: ClusterState) -> None:
    ids = _ids(cluster)
    if cluster.spot:
        raise BadInput(f"{cluster.name} is a spot cluster, which cannot be stopped.", "`bakery cluster down` ends it.")
    with progress.step(f"Stop {cluster.name}"):
        cloud.ec2.stop_instances(InstanceIds=ids)
        # Its disks are wanted, so a sweep must not take it when the old limit passes.
        cloud.ec2.delete_tags(Resources=_resources(cloud, cluster), Tags=[{"Key": tags.EXPIRES}])
        instances.wait_until(cloud, ids, "stopped")


def power_off(fleet: Fleet, cluster: ClusterState) -> None:
    """For when AWS cannot be asked, as with expired credentials: a node that powers off is terminated."""
    script = "sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 /bin/systemctl poweroff"
    with interrupts.shielded():
        outcomes = fleet.run(dict.fromkeys(cluster.nodes, script), timeout=30)
    ended = sum(outcome.ok for outcome in outcomes)
    remedy = f"`bakery cluster down {cluster.name}` frees the rest."
    progress.warn(f"AWS did not end {cluster.name}; {ended} of {len(outcomes)} nodes were ended over SSH. {remedy}")


def admit_caller(cloud: aws.Cloud, raw: Json) -> None:
    """The caller's address may have changed since the launch."""
    [subnet] = network.find_subnets(cloud, {"subnet-id": raw["SubnetId"]})
    network.allow_ssh(cloud, raw["SecurityGroups"][0]["GroupId"], subnet)


def start(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, ttl: str | None) -> None:
    """Start the nodes that are stopped, and give all a new time limit."""
    ids, expires = _ids(cluster), times.now() + times.parse_duration(ttl or cluster.ttl)
    if cluster.expires:  # the user data of a running node holds the old limit, which can only be raised
        expires = max(expires, times.parse_instant(cluster.expires))
    with progress.step(f"Start {cluster.name}"):
        if stopped := [node.id for node in cluster.nodes if node.state in ("stopping", "stopped")]:
            instances.wait_until(cloud, stopped, "stopped")
            # Before the start, or a limit that has passed would end the node as it boots.
            for id in stopped:
                stored = cloud.ec2.describe_instance_attribute(InstanceId=id, Attribute="userData")["UserData"]["Value"]
                text = deadline.renewed(base64.b64decode(stored).decode(), times.iso(expires))
                cloud.ec2.modify_instance_attribute(InstanceId=id, UserData={"Value": text.encode()})
            cloud.ec2.start_instances(InstanceIds=stopped)
        _tag_deadline(cloud, cluster, expires)
        running = instances.wait_until(cloud, ids, "running")
        if network.route(cloud) == "public":
            running = instances.with_addresses(cloud, ids)
        admit_caller(cloud, running[0])
        started = directory.of_instances(cloud, running)
        _move_deadline(fleet, started, expires, patience=90 if cloud.is_local else 1200)
        try:
            gpu_wait.await_usable(cloud, fleet, started)
        except BakeryError as error:
            # Its disks may hold work, so it is not ended as a failed launch is.
            error.remedy += f"\n{cluster.name} runs until {times.iso(expires)}, unless you stop it or take it down."
            raise
