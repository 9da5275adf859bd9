"""Launching a cluster: all of its nodes, ready for work, or nothing."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bakery import aws
from bakery.aws import instances, keys, lag, network, tags, vpc, warm_rate
from bakery.aws.network import Subnet
from bakery.cluster import directory, efs, gpu_wait, lifetime, namesakes, request, wiring
from bakery.cluster.launch_plan import LaunchPlan
from bakery.cluster.model import ClusterState
from bakery.core import progress
from bakery.core.errors import NoCapacity
from bakery.core.files import Json
from bakery.registry import claims
from bakery.remote import ssh
from bakery.remote.fleet import Fleet

if TYPE_CHECKING:
    from types_boto3_ec2.type_defs import IpPermissionTypeDef

# The kinds of resources that a try in one zone leaves.
_ZONAL = ("instance", "placement group")


def launch(plan: LaunchPlan, fleet: Fleet) -> ClusterState:
    """Carry out the plan. After a failure or an interrupt, nothing is left."""
    cloud = plan.cloud
    ssh.require_route(cloud, plan.spec.instance_profile)
    plan.preview()  # raises for a request that could not work, before anything is made
    file_system = efs.ensure(cloud, plan.spec.efs) if plan.spec.efs else None
    subnets = network.own_subnets(cloud)
    if not subnets:
        subnets = vpc.ensure(cloud)
    subnets = plan.usable(subnets)
    namesakes.clear_away(cloud, plan.owner, plan.spec.name)
    with namesakes.launching(plan.lease):
        return _launch_or_clean_up(plan, fleet, subnets, file_system)


def _launch_or_clean_up(plan: LaunchPlan, fleet: Fleet, subnets: list[Subnet], file_system: str | None) -> ClusterState:
    cloud = plan.cloud
    cluster = None
    try:
        with progress.step(f"Launch {plan.spec.name} from {plan.image.name}"):
            with claims.using(cloud, plan.image):
                security_group = _create_security_group(plan, subnets[0])
                subnet, running = _start_nodes(plan, subnets, security_group)
            cluster = directory.of_instances(cloud, running)
            efs_address = efs.mount_address(cloud, file_system, subnet) if file_system else None
            _prepare(plan, fleet, cluster, efs_address)
            namesakes.refuse_if_overtaken(cloud, cluster)
            return _mark_ready(cloud, cluster, security_group)
    except BaseException:
        aws_is_ending_them = plan.lease.try_release(thorough=True)
        if cluster and not aws_is_ending_them:
            lifetime.power_off(fleet, cluster)
        raise


def _start_nodes(plan: LaunchPlan, subnets: list[Subnet], security_group: str) -> tuple[Subnet, list[Json]]:
    """Make what the nodes need and launch them. Gives their subnet, and their descriptions once they run."""
    cloud = plan.cloud
    public = vpc.require_way_out(cloud, subnets[0], network.route(cloud) == "public")
    # Before the launch: another job may take the last address while our nodes are booting and billed.
    addresses = _allocate_addresses(plan) if public else []
    keys.create_pair(cloud, plan.resource_name, plan.lease.folder / directory.KEY, plan.marks)
    plan.lease.hold("key pair", plan.resource_name)

    if plan.warm_rate:
        warm_rate.announce(cloud, plan.warm_rate, plan.image.raw)
    subnet, ids = _run_in_some_zone(plan, subnets, security_group, public)
    running = instances.wait_until(cloud, ids, "running")
    if addresses:
        _attach_addresses(plan, running, addresses)
    if public:
        running = instances.with_addresses(cloud, ids)
    return subnet, running


def _create_security_group(plan: LaunchPlan, subnet: Subnet) -> str:
    group_id = namesakes.claim_name(plan, subnet.vpc_id)
    plan.lease.hold("security group", group_id)
    # EFA needs the group named in both directions; the default rule to anywhere does not count.
    itself: IpPermissionTypeDef = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
    network.allow(plan.cloud, group_id, itself)
    network.allow(plan.cloud, group_id, itself, outbound=True)
    network.allow_ssh(plan.cloud, group_id, subnet)
    return group_id


def _needs_elastic_ip(ec2_type: Json) -> bool:
    """Whether nodes of this type have several interfaces, so that AWS gives them no public address."""
    return len(request.interface_layout(ec2_type)) > 1


def _allocate_addresses(plan: LaunchPlan) -> list[str]:
    needed = sum(group.count for group, ec2_type in plan.ec2_types.items() if _needs_elastic_ip(ec2_type))
    if needed:
        vpc.require_addresses(plan.cloud, needed)
    addresses = []
    for _ in range(needed):
        address = vpc.allocate_address(plan.cloud, plan.marks)
        plan.lease.hold("address", address)
        addresses.append(address)
    return addresses


def _attach_addresses(plan: LaunchPlan, running: list[Json], addresses: list[str]) -> None:
    types = {ec2_type["InstanceType"] for ec2_type in plan.ec2_types.values() if _needs_elastic_ip(ec2_type)}
    unreachable = [raw for raw in running if raw["InstanceType"] in types]
    for raw, address in zip(unreachable, addresses, strict=True):
        vpc.attach_address(plan.cloud, raw, address)
    # A reply that was lost leaves an address too many.
    plan.lease.remove_some(lambda item: item.kind == "address" and item.id not in addresses)


def _run_in_some_zone(
    plan: LaunchPlan, subnets: list[Subnet], security_group: str, public: bool
) -> tuple[Subnet, list[str]]:
    """Launch in the first subnet whose zone has room for all groups. Gives it, and the instances' ids."""
    refusals = []
    for subnet in subnets:
        progress.detail(f"Launching in {subnet.zone}")
        try:
            return subnet, _run_in(plan, subnet, security_group, public)
        except aws.ClientError as error:
            if aws.code(error) not in aws.NO_CAPACITY:
                raise
            refusals.append(f"{subnet.zone}: {aws.code(error)}")
            plan.lease.remove_some(lambda item: item.kind in _ZONAL)
    types = ", ".join(ec2_type["InstanceType"] for ec2_type in plan.ec2_types.values())
    remedy = "Try later, another region, or a capacity reservation."
    raise NoCapacity(f"No zone has capacity for {types}.", remedy, "\n".join(refusals))


def _run_in(plan: LaunchPlan, subnet: Subnet, security_group: str, public: bool) -> list[str]:
    requests = plan.requests(subnet, security_group, public)
    placement_group = plan.own_placement_group(subnet)
    if placement_group and any("Placement" in group_request for group_request in requests):
        with aws.tolerating("InvalidPlacementGroup.Duplicate"):
            marks = tags.specifications(plan.marks, "placement-group")
            ec2 = plan.cloud.ec2
            ec2.create_placement_group(GroupName=placement_group, Strategy="cluster", TagSpecifications=marks)
        plan.lease.hold("placement group", placement_group)
    ids: list[str] = []
    for group_request in requests:
        launched = warm_rate.or_without(partial(instances.run, plan.cloud), group_request)
        plan.lease.hold("instance", *launched)
        ids += launched
    return ids


def _prepare(plan: LaunchPlan, fleet: Fleet, cluster: ClusterState, efs_address: str | None) -> None:
    """Make running nodes ready for work."""
    wiring.await_first_boot(plan.cloud, fleet, cluster)
    if plan.spec.await_gpus:
        gpu_wait.await_usable(plan.cloud, fleet, cluster)
    wiring.wire(fleet, cluster)
    if efs_address:
        efs.mount(fleet, cluster, efs_address)
    if plan.spec.warm:
        wiring.warm(fleet, cluster)
    if plan.spec.setup:
        wiring.run_setup(fleet, cluster, plan.spec.setup)


def _mark_ready(cloud: aws.Cloud, cluster: ClusterState, security_group: str) -> ClusterState:
    """Tag the nodes as ready. This waits for the tag to show, or the next `up` would launch the cluster again."""
    ready = tags.listed({tags.STATE: tags.READY})
    # The group outlasts the nodes, and then tells other machines that no launch is under way.
    lag.retrying(cloud, lambda: cloud.ec2.create_tags(Resources=[*cluster.ids, security_group], Tags=ready))
    directory.note_ready(cluster)
    instances.describe_changed(cloud, cluster.ids, directory.is_ready)
    return replace(cluster, ready=True)
