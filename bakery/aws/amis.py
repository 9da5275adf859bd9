"""An account's AMIs, whoever made them: listing them, and removing them with their snapshots."""

from bakery import aws
from bakery.aws import lag
from bakery.core.errors import BakeryError
from bakery.core.files import Json

FAILED = ("failed", "invalid", "error")  # states that an AMI never leaves


def own_amis(cloud: aws.Cloud, wanted: dict[str, str | list[str]]) -> list[Json]:
    """The account's own AMIs that pass these filters, disabled ones too."""
    arguments = {"Owners": ["self"], "Filters": aws.filters(wanted), "IncludeDisabled": True, "MaxResults": 1000}
    return list(cloud.pages("ec2", "describe_images", "Images", **arguments))


def describe(cloud: aws.Cloud, ami_id: str) -> Json | None:
    """One of the account's own AMIs, in any state."""
    with aws.tolerating("InvalidAMIID.NotFound", "InvalidAMIID.Unavailable", "InvalidAMIID.Malformed"):
        found = cloud.ec2.describe_images(ImageIds=[ami_id], Owners=["self"], IncludeDisabled=True)
        if found["Images"]:
            return dict(found["Images"][0])
    return None


def snapshots_of(raw: Json) -> list[str]:
    """The ids of an AMI's snapshots."""
    disks = (mapping.get("Ebs", {}) for mapping in raw.get("BlockDeviceMappings", []))
    return [disk["SnapshotId"] for disk in disks if "SnapshotId" in disk]


def snapshot_bytes(cloud: aws.Cloud, raw: Json) -> int | None:
    """The size of all the blocks that an AMI's snapshots hold, or None if AWS does not tell it."""
    ids = snapshots_of(raw)
    if not ids:  # a request without ids would list every public snapshot
        return None
    try:
        snapshots = cloud.ec2.describe_snapshots(SnapshotIds=ids)["Snapshots"]
    except aws.FAILURES:
        return None
    sizes = [snapshot.get("FullSnapshotSizeInBytes", 0) for snapshot in snapshots]
    return sum(sizes) if len(sizes) == len(ids) and all(sizes) else None


def remove(cloud: aws.Cloud, raw: Json) -> None:
    """Deregister an AMI that a listing showed, and delete its snapshots. Safe to repeat."""
    try:
        deregister(cloud, raw)
    except aws.ClientError as error:
        if not is_gone(cloud, raw["ImageId"], error):
            raise


def is_gone(cloud: aws.Cloud, ami_id: str, refusal: Exception) -> bool:
    """Whether a call on the AMI was refused because it no longer exists."""

    def is_unlisted() -> bool:
        raw = describe(cloud, ami_id)
        return raw is None or raw["State"] == "deregistered"

    if aws.code(refusal) == lag.UNTAGGED:
        return bool(lag.until(cloud, is_unlisted, expected=False))
    return aws.code(refusal).endswith(lag.UNKNOWN)


def deregister(cloud: aws.Cloud, raw: Json) -> None:
    """Deregister an AMI, and delete those of its snapshots that no other AMI uses."""
    answer = cloud.ec2.deregister_image(ImageId=raw["ImageId"], DeleteAssociatedSnapshots=True)
    results = answer.get("DeleteSnapshotResults")
    if results:
        # `skipped` means that another AMI uses the snapshot.
        left = [result["SnapshotId"] for result in results if result.get("ReturnCode") not in ("success", "skipped")]
    else:
        left = snapshots_of(raw)
    for snapshot_id in left:
        try:
            with aws.tolerating("InvalidSnapshot.NotFound", "InvalidSnapshot.InUse"):
                cloud.ec2.delete_snapshot(SnapshotId=snapshot_id)
        except aws.ClientError as error:
            cause = f"{raw['ImageId']} is gone, but its snapshot {snapshot_id} is left: {aws.code(error)}."
            raise BakeryError(cause, "Delete the snapshot; it is billed until then.") from error
