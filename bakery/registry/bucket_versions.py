"""Making the record's bucket keep the earlier versions of its documents, from which a lost ledger is restored."""

from typing import Any

from bakery import aws
from bakery.core import progress
from bakery.core.files import Json

# aws/account.yaml has the same. Users may keep more in the bucket, so only bakery's folders are named.
FOLDERS = ("images/", "recipes/", "witnesses/")
EXPIRY = {"NoncurrentDays": 90, "NewerNoncurrentVersions": 10}


def are_kept(s3: Any, bucket: Json) -> bool:
    """Whether the bucket keeps versions. `bucket` holds the arguments that name it."""
    return bool(s3.get_bucket_versioning(**bucket).get("Status") == "Enabled")


def keep(s3: Any, bucket: Json, *, is_new: bool, has_our_name: bool) -> None:
    """Turn versions on, unless they are on or the caller may not, in which case `doctor` says so.

    Old versions expire only in a bucket that bakery made. In any other they may be the user's.
    """
    with aws.tolerating(*aws.DENIED, "NoSuchBucket"):  # the latter just after it was made; the first move tries again
        status = s3.get_bucket_versioning(**bucket).get("Status")
        if status == "Enabled":
            return
        enabled = {"VersioningConfiguration": {"Status": "Enabled"}}
        aws.retrying(lambda: s3.put_bucket_versioning(**bucket, **enabled), "OperationAborted")
        if not is_new:
            progress.note(
                f"Turned on versioning for all of the bucket {bucket['Bucket']}, so that a lost ledger can be "
                "restored. S3 bills old versions until a lifecycle rule expires them."
            )
        # bakery never suspends versioning, so whoever did has taken charge of the old versions.
        is_ours = is_new or (has_our_name and status is None)
        if is_ours and not _has_rules(s3, bucket):  # ours would replace them
            rules = {"LifecycleConfiguration": {"Rules": [_rule(folder) for folder in FOLDERS]}}
            aws.retrying(lambda: s3.put_bucket_lifecycle_configuration(**bucket, **rules), "OperationAborted")


def _has_rules(s3: Any, bucket: Json) -> bool:
    with aws.tolerating("NoSuchLifecycleConfiguration"):
        return bool(s3.get_bucket_lifecycle_configuration(**bucket).get("Rules"))
    return False


def _rule(folder: str) -> Json:
    name = f"bakery-old-{folder.rstrip('/')}"
    return {"ID": name, "Status": "Enabled", "Filter": {"Prefix": folder}, "NoncurrentVersionExpiration": EXPIRY}
