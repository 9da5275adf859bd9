"""A shared file system. It holds users' data, so bakery makes it and never deletes it."""

from bakery import aws
from bakery.aws import lag, network, tags
from bakery.aws.network import Subnet
from bakery.cluster.model import check_name
from bakery.core import waiting
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json

MOUNT_POINT = "/efs"
_OPTIONS = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport,_netdev,nofail"


def ensure(cloud: aws.Cloud, name: str) -> str:
    """The id of the file system with this id or name, made if there is none."""
    if cloud.is_local:
        raise BadInput("The local cloud has no EFS.", "Leave --efs out of a rehearsal.")
    efs = cloud.client("efs")

    def find() -> Json | None:
        listed = cloud.pages("efs", "describe_file_systems", "FileSystems")
        return next((fs for fs in listed if name in (fs["FileSystemId"], fs.get("Name"))), None)

    if not find():
        if name.startswith("fs-"):
            raise BadInput(f"There is no {name} in {cloud.region}.", "Correct the id, or give a name to create.")
        with aws.tolerating("FileSystemAlreadyExists"):
            token = check_name(name, "file system")
            marks = tags.listed({"Name": name, tags.ROLE: "efs"})
            efs.create_file_system(CreationToken=token, Encrypted=True, Tags=marks)

    def available() -> str | None:
        found = find()
        return found["FileSystemId"] if found and found["LifeCycleState"] == "available" else None

    return waiting.wait_for(available, f"the file system {name}", 600)


def mount_address(cloud: aws.Cloud, file_system: str, subnet: Subnet) -> str:
    """Of the zone's mount target. An address, because its DNS name takes 90 s to appear."""
    in_zone = {s.id for s in network.find_subnets(cloud, {"vpc-id": subnet.vpc_id, "availability-zone": subnet.zone})}

    def target() -> Json | None:
        listed = cloud.pages("efs", "describe_mount_targets", "MountTargets", FileSystemId=file_system)
        return next((found for found in listed if found["SubnetId"] in in_zone), None)

    if not target():
        # Open to the VPC and not to a cluster's group, which could then never be deleted.
        marks = tags.specifications({tags.ROLE: "efs"}, "security-group")
        group = network.security_group(cloud, "bakery-efs", subnet.vpc_id, marks)
        cidr = cloud.ec2.describe_vpcs(VpcIds=[subnet.vpc_id])["Vpcs"][0]["CidrBlock"]
        network.allow(
            cloud, group, {"IpProtocol": "tcp", "FromPort": 2049, "ToPort": 2049, "IpRanges": [{"CidrIp": cidr}]}
        )
        _create_mount_target(cloud, file_system, subnet, group)

    def available() -> str | None:
        found = target()
        return found["IpAddress"] if found and found["LifeCycleState"] == "available" else None

    return waiting.wait_for(available, f"a mount target of {file_system}", 600)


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
    return f"""set -e
sudo mkdir -p {MOUNT_POINT}
grep -q ' {MOUNT_POINT} ' /etc/fstab || echo '{address}:/ {MOUNT_POINT} nfs4 {_OPTIONS} 0 0' | sudo tee -a /etc/fstab
mountpoint -q {MOUNT_POINT} || sudo mount {MOUNT_POINT}
# Only a new, empty one: the permissions of one in use are its owner's.
[ -n "$(ls -A {MOUNT_POINT})" ] || sudo chmod 1777 {MOUNT_POINT}
"""
