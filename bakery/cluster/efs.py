"""A shared file system. It holds users' data, so bakery makes it and never deletes it."""

from collections.abc import Callable

from bakery import aws, remote
from bakery.aws import lag, network, tags
from bakery.aws.network import Subnet
from bakery.cluster import SCRIPTS
from bakery.cluster.model import ClusterState, check_name
from bakery.core import progress, shell, waiting
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.remote.fleet import Fleet
from bakery.remote.node import Node

MOUNT_POINT = "/efs"
_NFS_PORT = 2049
_LONGEST_WAIT = 600


def ensure(cloud: aws.Cloud, name: str) -> str:
    """The id of the file system with this id or name, made if there is none."""
    if cloud.is_local:
        raise BadInput("The local cloud has no EFS.", "Leave --efs out of a rehearsal.")
    if _find(cloud, name) is None:
        if name.startswith("fs-"):
            raise BadInput(f"There is no {name} in {cloud.region}.", "Correct the id, or give a name to create.")
        with aws.tolerating("FileSystemAlreadyExists"):
            token = check_name(name, "file system")
            marks = tags.listed({"Name": name, tags.ROLE: "efs"})
            cloud.client("efs").create_file_system(CreationToken=token, Encrypted=True, Tags=marks)
    return str(_await_available(lambda: _find(cloud, name), f"the file system {name}")["FileSystemId"])


def exists(cloud: aws.Cloud, name: str) -> bool:
    """Whether there is a file system with this id or name."""
    return not cloud.is_local and _find(cloud, name) is not None


def _find(cloud: aws.Cloud, name: str) -> Json | None:
    for file_system in cloud.pages("efs", "describe_file_systems", "FileSystems"):
        if name in (file_system["FileSystemId"], file_system.get("Name")):
            return file_system
    return None


def _await_available(find: Callable[[], Json | None], what: str) -> Json:
    def available() -> Json | None:
        found = find()
        if found and found["LifeCycleState"] == "available":
            return found
        return None

    return waiting.wait_for(available, what, _LONGEST_WAIT)


def mount_address(cloud: aws.Cloud, file_system: str, subnet: Subnet) -> str:
    """The address of the zone's mount target, made if there is none. Its DNS name would take 90 s to appear."""
    same_zone = network.find_subnets(cloud, {"vpc-id": subnet.vpc_id, "availability-zone": subnet.zone})
    subnet_ids = {other.id for other in same_zone}

    def find_target() -> Json | None:
        for target in cloud.pages("efs", "describe_mount_targets", "MountTargets", FileSystemId=file_system):
            if target["SubnetId"] in subnet_ids:
                return target
        return None

    if find_target() is None:
        _create_mount_target(cloud, file_system, subnet, _nfs_group(cloud, subnet.vpc_id))
    return str(_await_available(find_target, f"a mount target of {file_system}")["IpAddress"])


def _nfs_group(cloud: aws.Cloud, vpc_id: str) -> str:
    """A security group that opens NFS to the VPC. If it named a cluster's group, that could never be deleted."""
    marks = tags.specifications({tags.ROLE: "efs"}, "security-group")
    group = network.security_group(cloud, "bakery-efs", vpc_id, marks)
    cidr = cloud.ec2.describe_vpcs(VpcIds=[vpc_id])["Vpcs"][0]["CidrBlock"]
    network.allow_port(cloud, group, _NFS_PORT, cidr)
    return group


def _create_mount_target(cloud: aws.Cloud, file_system: str, subnet: Subnet, group: str) -> None:
    def create() -> None:
        cloud.client("efs").create_mount_target(FileSystemId=file_system, SubnetId=subnet.id, SecurityGroups=[group])

    try:
        with aws.tolerating("MountTargetConflict"):  # another launch has just made it
            lag.retrying(cloud, create)
    except aws.ClientError as error:
        if aws.code(error) not in aws.DENIED:
            raise
        remedy = f"Make a mount target in {subnet.zone}, or tag {file_system} with {tags.ROLE}=efs to let bakery do so."
        raise BakeryError(aws.explain(error).message, remedy) from error


def mount_script(address: str) -> str:
    """The script that mounts the file system at this address on a node."""
    return shell.script(SCRIPTS / "mount-efs.sh", address=address, mount_point=MOUNT_POINT)


def mount(fleet: Fleet, cluster: ClusterState, address: str) -> None:
    """Mount the file system at this address on each node."""
    progress.detail("Mounting EFS")
    remote.require(fleet.run(dict.fromkeys(cluster.nodes, mount_script(address))), "Mounting EFS")


def mounted_address(fleet: Fleet, node: Node) -> str | None:
    """The address of the file system that `mount` has given a node, if it has one and answers."""
    script = f"sed -n 's|^\\([0-9.]*\\):/ {MOUNT_POINT} nfs4 .*|\\1|p' /etc/fstab"
    [outcome] = fleet.run({node: remote.question(script)})
    return outcome.answer.strip() or None
