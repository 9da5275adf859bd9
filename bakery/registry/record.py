"""The record: the private bucket that holds manifests, logs, results, verdicts and channel history."""

from __future__ import annotations

import copy
import random
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from bakery import aws
from bakery.aws import amis
from bakery.core import files, redact, times
from bakery.core.errors import BakeryError, Damaged
from bakery.core.files import Json
from bakery.registry import bucket_versions

if TYPE_CHECKING:
    from bakery.registry.document import Document
    from bakery.registry.manifest import Manifest

D = TypeVar("D", bound="Document")
Stored = TypeVar("Stored", bound=Json | None)

_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")  # the last, to a deletion
_PRIVATE = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")
_MOST_ATTEMPTS = 40
# Release 0.1.0 stored logs whole, and the checks have their files in them.
_LARGEST_LOG_OR_CHECKS = 256 * files.MIB


def folder(recipe: str, version: str) -> str:
    """The prefix of everything that the record holds about one image."""
    return f"images/{recipe}/{version}"


def manifest_key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/manifest.json"


def log_key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/build.log"


def ledger_key(recipe: str) -> str:
    return f"recipes/{recipe}/ledger.json"


def _limit_of(key: str) -> int:
    """The most bytes that are read from a key, and so the most that are stored there."""
    return _LARGEST_LOG_OR_CHECKS if key.endswith((".log", "/checks.json")) else files.LARGEST_DOCUMENT


@dataclass(frozen=True)
class _Object:
    body: bytes
    etag: str


class Record:
    """One account's bucket in one region."""

    def __init__(self, cloud: aws.Cloud, bucket: str | None = None) -> None:
        self.cloud = cloud
        self._bucket = bucket or cloud.settings.bucket

    @cached_property
    def bucket(self) -> str:
        return self._bucket or self._default_bucket

    @property
    def _default_bucket(self) -> str:
        return f"bakery-{self.cloud.account}-{self.cloud.region}"

    @property
    def s3(self) -> Any:
        return self.cloud.client("s3")

    @property
    def ours(self) -> Json:
        """The arguments that name the bucket in a call."""
        # Bucket names are global and ours is easy to guess, so a stranger may have taken it.
        return {"Bucket": self.bucket, "ExpectedBucketOwner": self.cloud.account}

    def url(self, key: str) -> str:
        return f"s3://{self.bucket}/{key}"

    def exists(self) -> bool:
        """Whether the bucket exists. One that belongs to another account is an error."""
        try:
            self.s3.head_bucket(**self.ours)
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
        """Create the bucket, closed to the public, unless it exists. Make it keep versions."""
        is_new = not self.exists()
        if is_new:
            self._create()
        self.keep_versions(is_new=is_new)

    def keep_versions(self, *, is_new: bool = False) -> None:
        """Make the bucket keep earlier versions, if the caller may."""
        bucket_versions.keep(self.s3, self.ours, is_new=is_new, has_our_name=self.bucket == self._default_bucket)

    def keeps_versions(self) -> bool:
        return bucket_versions.are_kept(self.s3, self.ours)

    def _create(self) -> None:
        request: Json = {"Bucket": self.bucket}
        if self.cloud.region != "us-east-1":  # which S3 refuses as a constraint
            request["CreateBucketConfiguration"] = {"LocationConstraint": self.cloud.region}
        with aws.tolerating("BucketAlreadyOwnedByYou", "OperationAborted"):
            self.s3.create_bucket(**request)
        block = dict.fromkeys(_PRIVATE, True)
        aws.retrying(
            lambda: self.s3.put_public_access_block(**self.ours, PublicAccessBlockConfiguration=block),
            "NoSuchBucket",
            "OperationAborted",
        )

    def put(self, key: str, body: str, **condition: str) -> None:
        """Store text, masked. `condition` is S3's `IfMatch` or `IfNoneMatch`."""
        raw = redact.stored(key, body).encode()
        if len(raw) > _limit_of(key):
            cause = f"{self.url(key)} would be larger than {_limit_of(key) // files.MIB} MiB, and is not written."
            raise BakeryError(cause, "Take large files and values out of the recipe and its checks.")
        kind = "application/json" if key.endswith(".json") else "text/plain; charset=utf-8"
        self.s3.put_object(**self.ours, Key=key, Body=raw, ContentType=kind, **condition)

    def _get(self, key: str) -> _Object | None:
        with aws.tolerating("NoSuchKey", "NoSuchBucket"):
            answer = self.s3.get_object(**self.ours, Key=key)
            return _Object(self._body(key, answer), answer["ETag"])
        return None

    def _body(self, key: str, answer: Json) -> bytes:
        """The bytes of GetObject's answer. An object that is too large to be one of ours is not downloaded."""
        limit = _limit_of(key)
        with closing(answer["Body"]) as body:
            if answer["ContentLength"] > limit:
                cause = f"{self.url(key)} is larger than {limit // files.MIB} MiB, and was not read."
                raise Damaged(cause, "Look at it with `aws s3 cp`. Restore it from a backup, or delete it.")
            return bytes(body.read())

    def text(self, key: str) -> str | None:
        """The text under a key, or None if there is none."""
        found = self._get(key)
        return found.body.decode(errors="replace") if found else None

    def read(self, key: str, if_damaged: str = "") -> Json | None:
        """The JSON document under a key, or None if there is none. `if_damaged` replaces the usual remedy."""
        found = self._get(key)
        return self.decode(key, found.body, if_damaged) if found else None

    def decode(self, key: str, body: bytes, if_damaged: str = "") -> Json:
        """The JSON document in the bytes that a key holds or held."""
        try:
            return files.load_versioned(body, self.url(key))
        except Damaged as error:
            if if_damaged:
                error.remedy = if_damaged
            raise

    def was_deleted(self, key: str) -> bool:
        """Whether a bucket that keeps versions says that the key was there and is gone."""
        try:
            self.s3.head_object(**self.ours, Key=key)
        except aws.ClientError as error:
            headers = error.response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
            return bool(headers.get("x-amz-delete-marker") == "true")
        return False

    def versions(self, key: str) -> Iterator[bytes]:
        """All that a key has held, newest first, as far as the bucket has kept it and it is not too large."""
        with aws.tolerating("NoSuchBucket"):
            for entry in self.cloud.pages("s3", "list_object_versions", "Versions", **self.ours, Prefix=key):
                if entry["Key"] == key:
                    answer = self.s3.get_object(**self.ours, Key=key, VersionId=entry["VersionId"])
                    with suppress(Damaged):
                        yield self._body(key, answer)

    def load(self, key: str, model: type[D]) -> D | None:
        """The document under a key as its model, or None if there is none."""
        data = self.read(key)
        return None if data is None else model.parse(data, self.url(key))

    def write(self, key: str, document: Json) -> None:
        """Store a JSON document, with the number of its format."""
        self.put(key, files.dump_versioned(document))

    def keys(self, prefix: str) -> list[str]:
        """The keys that start with a prefix."""
        with aws.tolerating("NoSuchBucket"):
            listed = self.cloud.pages("s3", "list_objects_v2", "Contents", **self.ours, Prefix=prefix)
            return [entry["Key"] for entry in listed]
        return []

    def update(self, key: str, change: Callable[[Json | None], Stored], if_damaged: str = "") -> Stored:
        """Read a document, change it and write it back, starting over if another writer came between."""
        return self._rewrite(key, change, lambda body: self.decode(key, body, if_damaged))

    def repair(self, key: str, change: Callable[[Json | None], Json]) -> Json:
        """Like `update`, but a document that is damaged counts as none."""

        def unless_damaged(body: bytes) -> Json | None:
            try:
                return self.decode(key, body)
            except Damaged:
                return None

        return self._rewrite(key, change, unless_damaged)

    def _rewrite(
        self, key: str, change: Callable[[Json | None], Stored], decode: Callable[[bytes], Json | None]
    ) -> Stored:
        for attempt in range(_MOST_ATTEMPTS):
            found = self._get(key)
            old = decode(found.body) if found else None
            new = change(copy.deepcopy(old))
            if new is None or new == old:
                return new
            condition = {"IfMatch": found.etag} if found else {"IfNoneMatch": "*"}
            with aws.tolerating(*_LOST_RACE):
                self.put(key, files.dump_versioned(new), **condition)
                return new
            time.sleep(random.uniform(0, min(2, 0.05 * 2**attempt)))
        raise BakeryError(f"Others keep changing {self.url(key)}.", "Try again.")

    def reserve_version(self, recipe: str) -> str:
        """Claim today's next version of a recipe. The claim stays for good, so a name is never used twice."""
        day = times.now().strftime("%Y%m%d")
        number = self._highest_number(recipe, day)
        claim = {"run": self.cloud.settings.run_id, "at": times.iso(), "claim": secrets.token_hex(8)}

        def claim_if_free(holder: Json | None) -> Json:
            return claim if holder is None else holder

        while True:
            number += 1
            version = f"{day}.{number}"
            if self._is_anyones_name(f"{recipe}-{version}"):
                continue
            holder = self.update(f"{folder(recipe, version)}/claim.json", claim_if_free)
            if holder == claim:
                return version

    def _highest_number(self, recipe: str, day: str) -> int:
        """The highest count of that day among the account's AMIs and the record's folders, or 0."""
        names = [raw["Name"] for raw in amis.own_amis(self.cloud, {"name": f"{recipe}-{day}.*"})]
        names += self.keys(folder(recipe, day))
        return max(map(int, re.findall(rf"[/-]{day}\.(\d+)", "\n".join(names))), default=0)

    def _is_anyones_name(self, name: str) -> bool:
        """Packer refuses a name that any visible AMI has, also a public one or one that another account shares."""
        return any(self.cloud.pages("ec2", "describe_images", "Images", Filters=aws.filters({"name": name})))

    def manifest(self, recipe: str, version: str) -> Manifest:
        """An image's manifest, which must be there."""
        from bakery.registry.manifest import Manifest  # `resolve` imports this module, and reads no manifest

        key = manifest_key(recipe, version)
        data = self.read(key)
        if data is None:
            remedy = "Use the region and `bucket` setting with which it was baked."
            raise BakeryError(f"{recipe}:{version} has no manifest at {self.url(key)}.", remedy)
        remedy = f"Restore it from a backup, or bake another image with `bakery build {recipe} --force`."
        return Manifest.parse(data, self.url(key), remedy)
