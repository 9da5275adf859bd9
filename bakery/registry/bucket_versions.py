"""Making the record's bucket keep the earlier versions of its documents, from which a lost ledger is restored."""

from typing import Any

from bakery import aws
from bakery.core.files import Json

# aws/account.yaml has the same. The bucket may be one of the user's own, so only bakery's folders are named.
FOLDERS = ("images/", "recipes/", "witnesses/")
EXPIRY = {"NoncurrentDays": 90, "NewerNoncurrentVersions": 10}


def are_kept(s3: Any, bucket: Json) -> bool:
    """Whether the bucket keeps versions. `bucket` holds the arguments that name it."""
    return bool(s3.get_bucket_versioning(**bucket).get("Status") == "Enabled")


def keep(s3: Any, bucket: Json) -> None:
    """Turn versions on, unless they are on or the caller may not, in which case `doctor` says so."""
    with aws.tolerating(*aws.DENIED, "NoSuchBucket"):  # the latter just after it was made; the first move tries again
        if are_kept(s3, bucket):
            return
        enabled = {"VersioningConfiguration": {"Status": "Enabled"}}
        aws.retrying(lambda: s3.put_bucket_versioning(**bucket, **enabled), "OperationAborted")
        if not _has_rules(s3, bucket):  # ours would replace them
            rules = {"LifecycleConfiguration": {"Rules": [_rule(folder) for folder in FOLDERS]}}
            aws.retrying(lambda: s3.put_bucket_lifecycle_configuration(**bucket, **rules), "OperationAborted")


def _has_rules(s3: Any, bucket: Json) -> bool:
    with aws.tolerating("NoSuchLifecycleConfiguration"):
        return bool(s3.get_bucket_lifecycle_configuration(**bucket).get("Rules"))
    return False


def _rule(folder: str) -> Json:
    name = f"bakery-old-{folder.rstrip('/')}"
    return {"ID": name, "Status": "Enabled", "Filter": {"Prefix": folder}, "NoncurrentVersionExpiration": EXPIRY}
