"""The private bucket that holds manifests, logs and channel history."""

import copy
import random
import re
import secrets
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from bakery import aws
from bakery.aws import amis
from bakery.core import files, times
from bakery.core.errors import BakeryError
from bakery.core.files import Json

_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")
_PRIVATE = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")


def folder(recipe: str, version: str) -> str:
    return f"images/{recipe}/{version}"


class Record:
    def __init__(self, cloud: aws.Cloud, bucket: str | None = None) -> None:
        self.cloud = cloud
        self._bucket = bucket or cloud.settings.bucket

    @cached_property
    def bucket(self) -> str:
        return self._bucket or f"bakery-{self.cloud.account}-{self.cloud.region}"

    @property
    def _s3(self) -> Any:
        return self.cloud.client("s3")

    @property
    def _ours(self) -> Json:
        # Bucket names are global and ours is easy to guess, so a stranger may have taken it.
        return {"Bucket": self.bucket, "ExpectedBucketOwner": self.cloud.account}

    def exists(self) -> bool:
        try:
            self._s3.head_bucket(**self._ours)
        except aws.ClientError as error:
            if aws.code(error) in aws.DENIED:
                raise BakeryError(
                    f"The bucket {self.bucket} belongs to another account, or the caller may not list it.",
                    "Set `bucket` in bakery.toml to one of your own, or grant s3:ListBucket on it.",
                ) from error
            if aws.code(error) not in ("404", "NoSuchBucket"):
                raise
            return False
        return True

    def ensure(self) -> None:
        if self.exists():
            return
        region = self.cloud.region
        place = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        with aws.tolerating("BucketAlreadyOwnedByYou", "OperationAborted"):
            self._s3.create_bucket(Bucket=self.bucket, **place)
        block = dict.fromkeys(_PRIVATE, True)
        aws.retrying(
            lambda: self._s3.put_public_access_block(**self._ours, PublicAccessBlockConfiguration=block),
            "NoSuchBucket",
            "OperationAborted",
        )

    def put(self, key: str, body: str, **condition: str) -> None:
        kind = "application/json" if key.endswith(".json") else "text/plain; charset=utf-8"
        self._s3.put_object(**self._ours, Key=key, Body=body.encode(), ContentType=kind, **condition)

    def _get(self, key: str) -> tuple[str, str] | None:
        with aws.tolerating("NoSuchKey", "NoSuchBucket"):
            found = self._s3.get_object(**self._ours, Key=key)
            return found["Body"].read().decode(), found["ETag"]
        return None

    def text(self, key: str) -> str | None:
        found = self._get(key)
        return found[0] if found else None

    def read(self, key: str) -> Json | None:
        found = self.text(key)
        return None if found is None else files.load_versioned(found, f"s3://{self.bucket}/{key}")

    def write(self, key: str, document: Json) -> None:
        self.put(key, files.dump_versioned(document))

    def keys(self, prefix: str) -> list[str]:
        with aws.tolerating("NoSuchBucket"):
            listed = self.cloud.pages("s3", "list_objects_v2", "Contents", **self._ours, Prefix=prefix)
            return [entry["Key"] for entry in listed]
        return []

    def update(self, key: str, change: Callable[[Json | None], Json]) -> Json:
        """Read, change and write back, starting over if another writer came between."""
        for attempt in range(40):
            found = self._get(key)
            old = files.load_versioned(found[0], f"s3://{self.bucket}/{key}") if found else None
            if (new := change(copy.deepcopy(old))) == old:
                return new
            with aws.tolerating(*_LOST_RACE):
                self.put(key, files.dump_versioned(new), **({"IfMatch": found[1]} if found else {"IfNoneMatch": "*"}))
                return new
            time.sleep(random.uniform(0, min(2, 0.05 * 2**attempt)))
        raise BakeryError(f"Others keep changing s3://{self.bucket}/{key}.", "Try again.")

    def reserve_version(self, recipe: str) -> str:
        """Today's next version. The claim stays for good, so a name is never used twice."""
        day = times.now().strftime("%Y%m%d")
        names = [raw["Name"] for raw in amis.own_amis(self.cloud, {"name": f"{recipe}-{day}.*"})]
        taken = re.findall(rf"[/-]{day}\.(\d+)", "\n".join(names + self.keys(folder(recipe, day))))
        number = max(map(int, taken), default=0)
        claim = {"run": self.cloud.settings.run_id, "at": times.iso(), "claim": secrets.token_hex(8)}
        while True:
            number += 1
            if self._is_anyones_name(f"{recipe}-{day}.{number}"):
                continue
            key = f"{folder(recipe, f'{day}.{number}')}/claim.json"
            if self.update(key, lambda holder: holder or claim) == claim:
                return f"{day}.{number}"

    def _is_anyones_name(self, name: str) -> bool:
        """Packer refuses a name that any visible AMI has, also a public one or one that another account shares."""
        return any(self.cloud.pages("ec2", "describe_images", "Images", Filters=aws.filters({"name": name})))

    def manifest(self, recipe: str, version: str) -> Json:
        key = f"{folder(recipe, version)}/manifest.json"
        if (manifest := self.read(key)) is None:
            remedy = "Use the region and `bucket` setting with which it was baked."
            raise BakeryError(f"{recipe}:{version} has no manifest at s3://{self.bucket}/{key}.", remedy)
        return manifest
