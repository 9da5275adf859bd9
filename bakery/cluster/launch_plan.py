"""What a launch will ask EC2 for. This reads, and refuses what it can; it makes nothing."""

from dataclasses import dataclass, replace

from bakery import aws
from bakery.aws import lease, network, reservation, tags, vpc, warm_rate
from bakery.aws.lease import Lease
from bakery.aws.network import Subnet
from bakery.catalog import tables
from bakery.cluster import directory, options, request
from bakery.cluster.model import DEFAULT_TTL, ClusterSpec, Group
from bakery.core import times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.registry.images import Image

# Has one EFA device and no GPU, which is nearest to what a container is.
LOCAL_TYPE = "c5n.9xlarge"


@dataclass(frozen=True)
class LaunchPlan:
    """A cluster's spec with its defaults filled in, and what EC2 says of its types and its reservation."""

    cloud: aws.Cloud
    spec: ClusterSpec
    image: Image
    ec2_types: dict[Group, Json]  # each group's entry in DescribeInstanceTypes, in the order of their ranks
    zone: str | None  # None if any will do
    capacity_block: bool
    reserved_placement: Json | None
    lease: Lease
    owner: str

    @property
    def resource_name(self) -> str:
        """The name of its key pair and placement groups. These are deleted by name, so no other launch has it."""
        return f"bakery-{self.spec.name}-{self.lease.id}"

    @property
    def marks(self) -> dict[str, str]:
        """The tags of all its resources."""
        return self.lease.tags | {tags.CLUSTER: self.spec.name, tags.OWNER: self.owner, "Name": self.spec.name}

    @property
    def warm_rate(self) -> int | None:
        """The rate in MiB/s at which EBS is to fill each root volume, if any."""
        if self.spec.warm or self.spec.at_warm_rate:
            return warm_rate.for_nodes(self.cloud, self.spec.size)
        return None

    def own_placement_group(self, subnet: Subnet) -> str | None:
        """The name of the placement group to make. None for a reservation, which has its place already."""
        if self.spec.capacity_reservation:
            return None
        return f"{self.resource_name}-{subnet.zone}"

    def usable(self, subnets: list[Subnet]) -> list[Subnet]:
        """Those of the subnets that are in the zone that was asked for, and in one that offers all its types."""
        if self.zone:
            subnets = [subnet for subnet in subnets if subnet.zone == self.zone]
        if not subnets:
            raise BadInput(f"There is no subnet to use in {self.zone}.", "Change the zone or the `subnet` setting.")
        for ec2_type in self.ec2_types.values():
            subnets = network.offering(self.cloud, subnets, ec2_type["InstanceType"])
        return subnets

    def requests(self, subnet: Subnet, security_group: str, public: bool) -> list[Json]:
        """The RunInstances request of each group."""
        site = request.Site(
            subnet_id=subnet.id,
            security_group=security_group,
            key_name=self.resource_name,
            placement_group=self.own_placement_group(subnet),
            public=public,
            capacity_block=self.capacity_block,
            reserved_placement=self.reserved_placement,
            warm_rate=self.warm_rate,
        )
        requests = []
        first_rank = 0
        recorded = options.as_tags(options.recorded(self.spec))
        grace = self.cloud.timing.renewal_grace
        for group, ec2_type in self.ec2_types.items():
            own_marks = {
                tags.IMAGE: self.image.name,
                tags.SSH_USER: self.image.ssh_user,
                tags.TTL: self.spec.ttl or DEFAULT_TTL,
                tags.SIZE: str(self.spec.size),
                tags.GROUP: group.name,
                tags.FIRST_RANK: str(first_rank),
                tags.GPUS: str(request.gpu_count(ec2_type)),
            }
            marks = self.marks | own_marks | recorded
            requests.append(request.run_instances(self.spec, group, ec2_type, self.image.raw, site, marks, grace))
            first_rank += group.count
        return requests

    def preview(self) -> list[Json]:
        """The requests of the first try, with placeholders for what does not exist yet."""
        subnets = network.own_subnets(self.cloud)
        if not subnets:
            subnets = [Subnet("subnet-NEW", vpc_id="", zone=zone, cidr="") for zone in vpc.zones(self.cloud)]
        return self.requests(self.usable(subnets)[0], "sg-NEW", public=network.route(self.cloud) == "public")


def make(cloud: aws.Cloud, spec: ClusterSpec, image: Image) -> LaunchPlan:
    """Plan the launch of a cluster. Its time limit runs from now."""
    tables.load()  # a mistake in catalog.yaml must not show only when the nodes are billed
    reserved = reservation.find(cloud, spec.capacity_reservation) if spec.capacity_reservation else {}
    reserved_placement = reservation.placement(cloud, reserved)
    zone = spec.zone or reserved.get("AvailabilityZone")
    if zone:
        _require_zone(cloud, zone)
    default_type = _default_type(cloud, image, reserved)
    ec2_types = {group: describe_type(cloud, group.instance_type or default_type, image) for group in spec.groups}

    owner = directory.me(cloud)
    expires = times.now() + times.parse_duration(spec.ttl or DEFAULT_TTL)
    filled_in = replace(
        spec,
        instance_profile=spec.instance_profile or cloud.settings.instance_profile,
        disk_gib=request.least_disk_gib(image.raw) if spec.disk_gib is None else spec.disk_gib,
    )
    return LaunchPlan(
        cloud=cloud,
        spec=filled_in,
        image=image,
        ec2_types=ec2_types,
        zone=zone,
        capacity_block=reservation.is_block(reserved),
        reserved_placement=reserved_placement,
        lease=Lease(cloud, expires, lease.new_id(directory.family(cloud, owner, spec.name))),
        owner=owner,
    )


def _require_zone(cloud: aws.Cloud, zone: str) -> None:
    zones = vpc.zones(cloud)
    if zone not in zones:
        raise BadInput(f"{zone} is not a zone of {cloud.region}.", f"Choose from {', '.join(zones)}.")


def _default_type(cloud: aws.Cloud, image: Image, reserved: Json) -> str | None:
    if reserved:
        return str(reserved["InstanceType"])
    if cloud.is_local:
        return LOCAL_TYPE
    return image.tags.get(tags.TARGET)


def describe_type(cloud: aws.Cloud, instance_type: str | None, image: Image) -> Json:
    """The type's entry in DescribeInstanceTypes. Raises unless it can run the image."""
    if not instance_type:
        raise BadInput(f"{image.recipe} has no `targets` to take an instance type from.", "Pass --instance-type.")
    ec2_type = network.describe_type(cloud, instance_type)
    arch = image.raw["Architecture"]
    if arch not in ec2_type["ProcessorInfo"]["SupportedArchitectures"]:
        raise BadInput(f"{instance_type} cannot run {image.name}, which is {arch}.", "Choose another type.")
    return ec2_type
