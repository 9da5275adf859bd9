"""Launching a cluster: all of its nodes, ready for work, or nothing."""

from dataclasses import replace

from bakery import aws, process, progress, tags, times
from bakery.cluster import directory, efs, instances, lease, lifetime, network, remote, request, ssh, vpc, wiring
from bakery.cluster.model import Found, Spec
from bakery.cluster.network import Subnet
from bakery.cluster.remote import Fleet
from bakery.errors import BadInput, BakeryError, NoCapacity
from bakery.files import Json
from bakery.registry.images import Image

# Has one EFA device and no GPU, which is nearest to what a container is.
_LOCAL_TYPE = "c5n.9xlarge"
_ZONAL = ("instance", "placement group")


class Launcher:
    def __init__(self, cloud: aws.Cloud, spec: Spec, image: Image) -> None:
        """Reads, and refuses what it can; makes nothing."""
        self.cloud, self.image = cloud, image
        self.reservation = self._find_reservation(spec.capacity_reservation)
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
        self.name = f"bakery-{spec.name}-{self.lease.id}"
        self.marks = self.lease.tags | {directory.NAME: spec.name, directory.OWNER: self.owner, "Name": spec.name}

    def _find_reservation(self, id: str | None) -> Json:
        if id is None:
            return {}
        with aws.tolerating("NotFound", "Malformed", "UnsupportedOperation"):
            [found] = self.cloud.ec2.describe_capacity_reservations(CapacityReservationIds=[id])["CapacityReservations"]
            if found["State"] != "active":
                raise NoCapacity(f"The reservation {id} is {found['State']}.", "Try again once it is active.")
            return dict(found)
        raise BadInput(f"There is no capacity reservation {id} in {self.cloud.region}.", "Correct the id or region.")

    def _requests(self, subnet: Subnet, security_group: str, public: bool) -> list[Json]:
        spec = self.spec
        # A reservation has its place already.
        placement = None if spec.capacity_reservation else f"{self.name}-{subnet.zone}"
        block = self.reservation.get("ReservationType") == "capacity-block"
        site = request.Site(subnet.id, security_group, self.name, placement, public, block)
        common = {directory.IMAGE: self.image.name, tags.SSH_USER: self.image.ssh_user, directory.TTL: spec.ttl}
        common |= self.marks | {directory.SIZE: str(sum(group.count for group in spec.groups))}
        requests, rank = [], 0
        for group, kind in zip(spec.groups, self.kinds, strict=True):
            own = {
                directory.GROUP: group.name,
                directory.FIRST_RANK: str(rank),
                directory.GPUS: str(request.gpus(kind)),
            }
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
        return self._requests(self._usable(subnets)[0], "sg-NEW", ssh.route(self.cloud) == "public")

    def launch(self, fleet: Fleet) -> Found:
        cloud, spec = self.cloud, self.spec
        ssh.require_route(cloud, spec.instance_profile)
        self.preview()
        file_system = efs.ensure(cloud, spec.efs) if spec.efs else None
        subnets = self._usable(network.own_subnets(cloud) or vpc.ensure(cloud))
        self.lease.release()  # what an earlier cluster of this name left when it ended itself
        cluster = None
        try:
            with progress.step(f"Launch {spec.name} from {self.image.name}"):
                subnet, running = self._start(subnets)
                cluster = directory.of_instances(cloud, running)
                mount = file_system and efs.mount_script(efs.mount_address(cloud, file_system, subnet))
                self._prepare(fleet, cluster, mount)
                return self._mark_ready(cluster)
        except BaseException:
            if not self.lease.try_release() and cluster:
                lifetime.power_off(fleet, cluster)
            raise

    def _prepare(self, fleet: Fleet, cluster: Found, mount: str | None) -> None:
        wiring.await_first_boot(self.cloud, fleet, cluster)
        wiring.wire(fleet, cluster)
        for what, script in {"Mounting EFS": mount, "Warming the root volume": self.spec.warm and wiring.WARM}.items():
            if script:
                progress.detail(what)
                remote.require(fleet.run(dict.fromkeys(cluster.nodes, script)), what)
        if self.spec.setup:
            progress.detail("Running the set-up script")
            remote.require(fleet.run(wiring.setup_scripts(cluster, self.spec.setup)), "The set-up script")

    def _mark_ready(self, cluster: Found) -> Found:
        """Waits for the tag to show, or the next `up` would take the cluster for one that was cut short."""
        ids, ready = [node.id for node in cluster.nodes], {tags.STATE: tags.READY}
        self.cloud.ec2.create_tags(Resources=ids, Tags=tags.listed(ready))
        wanted = {f"tag:{tags.LEASE}": self.lease.id, f"tag:{tags.STATE}": tags.READY}
        process.wait_for(lambda: len(lease.instances(self.cloud, wanted)) >= len(ids), "the nodes to be listed", 300)
        return replace(cluster, ready=True)

    def _start(self, subnets: list[Subnet]) -> tuple[Subnet, list[Json]]:
        cloud, several = self.cloud, 0
        public = vpc.require_way_out(cloud, subnets[0], ssh.route(cloud) == "public")
        for group, kind in zip(self.spec.groups, self.kinds, strict=True):
            several += group.count * (len(request.interface_layout(kind)) > 1)
        if public and several:
            vpc.require_addresses(cloud, several)

        lease.import_key(cloud, self.name, lease.new_key(self.lease.folder / directory.KEY), self.marks)
        marks = tags.specifications(self.marks, "security-group")
        security_group = network.security_group(cloud, self.name, subnets[0].vpc_id, marks)
        # EFA needs the group named in both directions; the default rule to anywhere does not count.
        itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": security_group}]}
        network.allow(cloud, security_group, itself)
        network.allow(cloud, security_group, itself, outbound=True)
        network.allow_ssh(cloud, security_group, subnets[0])

        subnet, ids = self._run_in_some_zone(subnets, security_group, public)
        running, attached = instances.wait_until(cloud, ids, "running"), set()
        for raw in running:
            if public and len(raw["NetworkInterfaces"]) > 1:
                attached.add(vpc.attach_address(cloud, raw, self.marks))
        if attached:  # a reply that was lost leaves an address too many
            lease.remove(
                cloud, lambda: [i for i in self.lease.leftovers() if i.kind == "address" and i.id not in attached]
            )
        return subnet, instances.with_addresses(cloud, ids) if public else running

    def _run_in_some_zone(self, subnets: list[Subnet], security_group: str, public: bool) -> tuple[Subnet, list[str]]:
        cloud, refusals = self.cloud, []
        for subnet in subnets:
            progress.detail(f"Launching in {subnet.zone}")
            requests = self._requests(subnet, security_group, public)
            for name in {found["Placement"]["GroupName"] for found in requests if "Placement" in found}:
                with aws.tolerating("InvalidPlacementGroup.Duplicate"):
                    marks = tags.specifications(self.marks, "placement-group")
                    cloud.ec2.create_placement_group(GroupName=name, Strategy="cluster", TagSpecifications=marks)
            try:
                return subnet, [id for found in requests for id in instances.run(cloud, found)]
            except aws.ClientError as error:
                if aws.code(error) not in aws.NO_CAPACITY:
                    raise
                refusals.append(f"{subnet.zone}: {aws.code(error)}")

                lease.remove(cloud, lambda: [item for item in self.lease.leftovers() if item.kind in _ZONAL])
        cause = f"No zone has capacity for {', '.join(kind['InstanceType'] for kind in self.kinds)}."
        raise NoCapacity(cause, "Try later, another region, or a capacity reservation.", "\n".join(refusals))


def refuse_if_different(cluster: Found, spec: Spec, image: Image) -> None:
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
