"""Launching a cluster: all of its nodes, ready for work, or nothing."""

import secrets
from dataclasses import replace

from bakery import aws, remote
from bakery.aws import instances, keys, lag, lease, network, reservation, tags, vpc
from bakery.aws.network import Subnet
from bakery.cluster import directory, efs, lifetime, request, wiring
from bakery.cluster.model import ClusterSpec, ClusterState
from bakery.core import progress, times
from bakery.core.errors import BadInput, BakeryError, NoCapacity
from bakery.core.files import Json
from bakery.registry.images import Image
from bakery.remote import ssh
from bakery.remote.fleet import Fleet

# Has one EFA device and no GPU, which is nearest to what a container is.
_LOCAL_TYPE = "c5n.9xlarge"
_ZONAL = ("instance", "placement group")


class ClusterLauncher:
    def __init__(self, cloud: aws.Cloud, spec: ClusterSpec, image: Image) -> None:
        """Reads, and refuses what it can; makes nothing."""
        self.cloud, self.image = cloud, image
        self.reservation = reservation.find(cloud, spec.capacity_reservation) if spec.capacity_reservation else {}
        self.reserved_placement = reservation.placement(cloud, self.reservation)
        self.zone = spec.zone or self.reservation.get("AvailabilityZone")
        if self.zone and self.zone not in (zones := vpc.zones(cloud)):
            raise BadInput(f"{self.zone} is not a zone of {cloud.region}.", f"Choose from {', '.join(zones)}.")
        default = self.reservation.get("InstanceType") or (
            _LOCAL_TYPE if cloud.is_local else image.tags.get(tags.TARGET)
        )
        if not all(group.instance_type or default for group in spec.groups):
            raise BadInput(f"{image.recipe} has no `targets` to take an instance type from.", "Pass --instance-type.")
        self.kinds = [network.describe_type(cloud, group.instance_type or str(default)) for group in spec.groups]
        for kind in self.kinds:
            if (arch := image.raw["Architecture"]) not in kind["ProcessorInfo"]["SupportedArchitectures"]:
                raise BadInput(
                    f"{kind['InstanceType']} cannot run {image.name}, which is {arch}.", "Choose another type."
                )
        self.spec = replace(spec, instance_profile=spec.instance_profile or cloud.settings.instance_profile)
        self.owner = directory.me(cloud)
        expires = times.now() + times.parse_duration(spec.ttl)
        self.lease = lease.Lease(cloud, expires, directory.lease_id(cloud, self.owner, spec.name))
        # New at each launch: the key and groups of an earlier cluster of this name may be unlisted or slow to go.
        self.name = f"bakery-{spec.name}-{self.lease.id}-{secrets.token_hex(3)}"
        self.marks = self.lease.tags | {tags.CLUSTER: spec.name, tags.OWNER: self.owner, "Name": spec.name}

    def _own_placement_group(self, subnet: Subnet) -> str | None:
        """A reservation has its place already."""
        return None if self.spec.capacity_reservation else f"{self.name}-{subnet.zone}"

    def _requests(self, subnet: Subnet, security_group: str, public: bool) -> list[Json]:
        spec = self.spec
        site = request.Site(
            subnet_id=subnet.id,
            security_group=security_group,
            key_name=self.name,
            placement_group=self._own_placement_group(subnet),
            public=public,
            capacity_block=reservation.is_block(self.reservation),
            reserved_placement=self.reserved_placement,
        )
        common = {tags.IMAGE: self.image.name, tags.SSH_USER: self.image.ssh_user, tags.TTL: spec.ttl}
        common |= self.marks | {tags.SIZE: str(sum(group.count for group in spec.groups))}
        requests, rank = [], 0
        for group, kind in zip(spec.groups, self.kinds, strict=True):
            own = {tags.GROUP: group.name, tags.FIRST_RANK: str(rank), tags.GPUS: str(request.gpus(kind))}
            requests.append(request.run_instances(spec, group, kind, self.image.raw, site, common | own))
            rank += group.count
        return requests

    def _usable(self, subnets: list[Subnet]) -> list[Subnet]:
        if not (usable := [subnet for subnet in subnets if self.zone in (None, subnet.zone)]):
            raise BadInput(f"There is no subnet to use in {self.zone}.", "Change the zone or the `subnet` setting.")
        for kind in self.kinds:
            usable = network.offering(self.cloud, usable, kind["InstanceType"])
        return usable

    def preview(self) -> list[Json]:
        """The requests of the first try, with placeholders for what does not exist yet."""
        subnets = network.own_subnets(self.cloud) or [Subnet("subnet-NEW", "", z, "") for z in vpc.zones(self.cloud)]
        return self._requests(self._usable(subnets)[0], "sg-NEW", network.route(self.cloud) == "public")

    def launch(self, fleet: Fleet) -> ClusterState:
        cloud, spec = self.cloud, self.spec
        ssh.require_route(cloud, spec.instance_profile)
        self.preview()
        file_system = efs.ensure(cloud, spec.efs) if spec.efs else None
        subnets = self._usable(network.own_subnets(cloud) or vpc.ensure(cloud))
        # What an earlier cluster of this name left, when it ended itself or its launch was killed.
        self.lease.release(thorough=self.lease.folder.exists())
        cluster = None
        try:
            with progress.step(f"Launch {spec.name} from {self.image.name}"):
                subnet, running = self._start(subnets)
                cluster = directory.of_instances(cloud, running)
                mount = file_system and efs.mount_script(efs.mount_address(cloud, file_system, subnet))
                self._prepare(fleet, cluster, mount)
                return self._mark_ready(cluster)
        except BaseException:
            if not self.lease.try_release(thorough=True) and cluster:
                lifetime.power_off(fleet, cluster)
            raise

    def _prepare(self, fleet: Fleet, cluster: ClusterState, mount: str | None) -> None:
        wiring.await_first_boot(self.cloud, fleet, cluster)
        wiring.wire(fleet, cluster)
        for what, script in {"Mounting EFS": mount, "Warming the root volume": self.spec.warm and wiring.WARM}.items():
            if script:
                progress.detail(what)
                remote.require(fleet.run(dict.fromkeys(cluster.nodes, script)), what)
        if self.spec.setup:
            progress.detail("Running the set-up script")
            remote.require(fleet.run(wiring.setup_scripts(cluster, self.spec.setup)), "The set-up script")

    def _mark_ready(self, cluster: ClusterState) -> ClusterState:
        """Waits for the tag to show, or the next `up` would take the cluster for one that was cut short."""
        cloud, ids = self.cloud, [node.id for node in cluster.nodes]
        lag.retrying(cloud, lambda: cloud.ec2.create_tags(Resources=ids, Tags=tags.listed({tags.STATE: tags.READY})))
        directory.note_ready(cluster)
        instances.describe_changed(cloud, ids, directory.is_ready)
        return replace(cluster, ready=True)

    def _start(self, subnets: list[Subnet]) -> tuple[Subnet, list[Json]]:
        cloud = self.cloud
        public = vpc.require_way_out(cloud, subnets[0], network.route(cloud) == "public")
        # Before the launch: another job may take the last address while our nodes are booting and billed.
        addresses = self._allocate_addresses() if public else []

        keys.create_pair(cloud, self.name, self.lease.folder / directory.KEY, self.marks)
        self.lease.hold("key pair", self.name)
        marks = tags.specifications(self.marks, "security-group")
        security_group = network.security_group(cloud, self.name, subnets[0].vpc_id, marks)
        self.lease.hold("security group", security_group)
        # EFA needs the group named in both directions; the default rule to anywhere does not count.
        itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": security_group}]}
        network.allow(cloud, security_group, itself)
        network.allow(cloud, security_group, itself, outbound=True)
        network.allow_ssh(cloud, security_group, subnets[0])

        subnet, ids = self._run_in_some_zone(subnets, security_group, public)
        running = instances.wait_until(cloud, ids, "running")
        if addresses:
            unreachable = [raw for raw in running if raw["InstanceType"] in self._types_with_several_interfaces()]
            for raw, address in zip(unreachable, addresses, strict=True):
                vpc.attach_address(cloud, raw, address)
            # A reply that was lost leaves an address too many.
            self.lease.remove_some(lambda item: item.kind == "address" and item.id not in addresses)
        return subnet, instances.with_addresses(cloud, ids) if public else running

    def _types_with_several_interfaces(self) -> set[str]:
        """AWS gives their instances no public address."""
        return {kind["InstanceType"] for kind in self.kinds if len(request.interface_layout(kind)) > 1}

    def _allocate_addresses(self) -> list[str]:
        types = self._types_with_several_interfaces()
        groups = zip(self.spec.groups, self.kinds, strict=True)
        needed = sum(group.count for group, kind in groups if kind["InstanceType"] in types)
        if needed:
            vpc.require_addresses(self.cloud, needed)
        addresses = []
        for _ in range(needed):
            addresses.append(vpc.allocate_address(self.cloud, self.marks))
            self.lease.hold("address", addresses[-1])
        return addresses

    def _run_in_some_zone(self, subnets: list[Subnet], security_group: str, public: bool) -> tuple[Subnet, list[str]]:
        refusals = []
        for subnet in subnets:
            progress.detail(f"Launching in {subnet.zone}")
            try:
                return subnet, self._run_in(subnet, security_group, public)
            except aws.ClientError as error:
                if aws.code(error) not in aws.NO_CAPACITY:
                    raise
                refusals.append(f"{subnet.zone}: {aws.code(error)}")
                self.lease.remove_some(lambda item: item.kind in _ZONAL)
        cause = f"No zone has capacity for {', '.join(kind['InstanceType'] for kind in self.kinds)}."
        raise NoCapacity(cause, "Try later, another region, or a capacity reservation.", "\n".join(refusals))

    def _run_in(self, subnet: Subnet, security_group: str, public: bool) -> list[str]:
        requests, name = self._requests(subnet, security_group, public), self._own_placement_group(subnet)
        if name and any("Placement" in found for found in requests):
            with aws.tolerating("InvalidPlacementGroup.Duplicate"):
                marks = tags.specifications(self.marks, "placement-group")
                self.cloud.ec2.create_placement_group(GroupName=name, Strategy="cluster", TagSpecifications=marks)
            self.lease.hold("placement group", name)
        ids: list[str] = []
        for found in requests:
            launched = instances.run(self.cloud, found)
            self.lease.hold("instance", *launched)
            ids += launched
        return ids


def refuse_if_different(cluster: ClusterState, spec: ClusterSpec, image: Image) -> None:
    """Same name, same cluster."""
    remedy = f"Use another name, or end it first: `bakery cluster down {cluster.name}`."
    if cluster.ami_id != image.ami_id:
        raise BadInput(f"The cluster {cluster.name} exists, with the image {cluster.image}.", remedy)
    if len(cluster.nodes) != cluster.size:
        raise BakeryError(
            f"The cluster {cluster.name} has only {len(cluster.nodes)} of its {cluster.size} nodes.", remedy
        )
    wanted = [group for group in spec.groups for _ in range(group.count)]
    if len(wanted) != cluster.size or not all(
        node.group == group.name and group.instance_type in (None, node.instance_type)
        for node, group in zip(cluster.nodes, wanted, strict=True)
    ):
        types = ", ".join(dict.fromkeys(f"{node.group} {node.instance_type}" for node in cluster.nodes))
        raise BadInput(f"The cluster {cluster.name} exists, with {cluster.size} nodes ({types}).", remedy)
