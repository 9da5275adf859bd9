"""`cluster up` on a cluster that exists: each option that differs is applied or refused."""

from contextlib import suppress
from dataclasses import replace

from bakery import aws
from bakery.aws import deadline, instances, tags
from bakery.cluster import efs, lifetime, options, wiring
from bakery.cluster.model import ClusterSpec, ClusterState
from bakery.core import progress, times
from bakery.core.errors import BadInput, BakeryError
from bakery.registry.images import Image
from bakery.remote.fleet import Fleet


def refuse_if_different(cloud: aws.Cloud, cluster: ClusterState, spec: ClusterSpec, image: Image) -> None:
    """Raise unless the cluster that has this name already is, or can become, the one that the spec asks for."""
    remedy = f"Use another name, or end it first: `bakery cluster down {cluster.name}`."
    swapping = f"`bakery cluster swap {cluster.name} --image {image.name}` replaces its disks."
    if cluster.is_half_swapped:
        raise BakeryError(f"The cluster {cluster.name} exists, and is half-swapped.", swapping)
    if cluster.ami_id != image.ami_id:
        raise BadInput(f"The cluster {cluster.name} exists, with the image {cluster.image}.", f"{remedy} {swapping}")
    if len(cluster.nodes) != cluster.size:
        cause = f"The cluster {cluster.name} has only {len(cluster.nodes)} of its {cluster.size} nodes."
        raise BakeryError(cause, remedy)
    if not options.has_the_groups(cluster, spec):
        types = ", ".join(dict.fromkeys(f"{node.group} {node.instance_type}" for node in cluster.nodes))
        raise BadInput(f"The cluster {cluster.name} exists, with {cluster.size} nodes ({types}).", remedy)

    comparison = options.compare(cluster, spec)
    if comparison.unknown:
        known = {**_options_from_ec2(cloud, cluster, spec), **cluster.options}
        comparison = options.compare(replace(cluster, options=known), spec)
    if comparison.differences:
        cause = f"The cluster {cluster.name} exists, and was launched {', '.join(comparison.differences)}."
        raise BadInput(cause, remedy)
    _refuse_impossible_limit(cluster, spec)
    for flag in comparison.unknown:
        progress.warn(f"{flag} is not applied: an earlier release launched {cluster.name}, and kept no record of it.")


def _options_from_ec2(cloud: aws.Cloud, cluster: ClusterState, spec: ClusterSpec) -> dict[str, str]:
    """What EC2 can tell of the options of a cluster that the first release launched, which recorded none."""
    raw = instances.describe(cloud, cluster.ids[:1])[0]
    known = {"capacity_reservation": raw.get("CapacityReservationId", "")}
    if not cloud.is_local:  # the local cloud keeps no instance profiles
        known["instance_profile"] = raw.get("IamInstanceProfile", {}).get("Arn", "").rpartition("/")[2]
    if spec.efs and not efs.exists(cloud, spec.efs):  # a launch with it would have made it
        known["efs"] = ""
    if spec.user_data:
        is_same = deadline.holds(instances.user_data(cloud, raw["InstanceId"]), spec.user_data)
        known["user_data"] = options.as_text(spec, "user_data") if is_same else "other"
    if spec.disk_gib is not None:
        volumes = {disk["DeviceName"]: disk["Ebs"]["VolumeId"] for disk in raw["BlockDeviceMappings"]}
        with suppress(aws.ClientError):  # the first release's launch policy does not allow this call
            [root] = cloud.ec2.describe_volumes(VolumeIds=[volumes[raw["RootDeviceName"]]])["Volumes"]
            known["disk_gib"] = str(root["Size"])
    return known


def _refuse_impossible_limit(cluster: ClusterState, spec: ClusterSpec) -> None:
    if not cluster.is_timed:
        return
    name = cluster.name
    limit = options.new_limit(cluster, spec, times.now())
    if limit is None and cluster.is_overdue:
        remedy = f"`bakery cluster extend {name} 1h` keeps it, and `bakery cluster down {name}` ends it."
        raise BakeryError(f"The cluster {name} is past its time limit, {cluster.expires}.", remedy)
    # EC2 does not let a running instance's user data change, and the next boot would go by that again.
    if limit is not None and times.iso(limit) < str(cluster.expires):
        cause = f"The cluster {name} runs until {cluster.expires}, and --ttl {spec.ttl} cannot shorten that."
        raise BadInput(cause, "Leave --ttl out, or stop or end the cluster first.")


def apply_limit(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, spec: ClusterSpec) -> None:
    """Give a running cluster the limit that the spec asks for, or else make sure of the one that it has."""
    limit = options.new_limit(cluster, spec, times.now())
    if limit is None:
        lifetime.confirm_deadline(cloud, fleet, cluster)
        return
    lifetime.postpone(cloud, fleet, cluster, limit)
    progress.note(f"Its time limit is now {times.iso(limit)}.")


def apply_the_rest(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, spec: ClusterSpec) -> dict[str, str]:
    """Once the cluster runs with its limit, apply and record the options that differ. Gives the tags that changed."""
    changed: dict[str, str] = {}

    def record(marks: dict[str, str]) -> None:
        cloud.ec2.create_tags(Resources=cluster.ids, Tags=tags.listed(marks))
        changed.update(marks)

    if spec.ttl and times.parse_duration(spec.ttl) != times.parse_duration(cluster.ttl):
        record({tags.TTL: spec.ttl})
    if spec.ttl and cluster.options.get("ttl", spec.ttl) != spec.ttl:
        record(options.as_tags({"ttl": spec.ttl}))
    if spec.warm and not cluster.options.get("warm"):
        wiring.warm(fleet, cluster)
        record(options.as_tags({"warm": options.as_text(spec, "warm")}))
    if spec.setup and not _is_set_up(fleet, cluster, spec):
        progress.note("Running the set-up script, which its nodes have not run yet.")
        record(options.as_tags({"setup": ""}))  # if it fails, the nodes are as neither script leaves them
        wiring.run_setup(fleet, cluster, spec.setup)
        record(options.as_tags({"setup": options.as_text(spec, "setup")}))
    return changed


def _is_set_up(fleet: Fleet, cluster: ClusterState, spec: ClusterSpec) -> bool:
    if "setup" in cluster.options:
        return cluster.options["setup"] == options.as_text(spec, "setup")
    return wiring.was_set_up_with(fleet, cluster, spec.setup or "")
