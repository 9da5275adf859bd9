"""The versions of objects in a bucket that keeps them.

moto would give them new ids and times at each start of the cloud, so it holds only the current object. The answers
follow botocore's model of S3 and "Using versioning in S3 buckets" in Amazon S3's user guide.
"""

import hashlib
import secrets
from pathlib import Path
from xml.etree import ElementTree

from werkzeug import Response

from bakery.core import files, times
from bakery.core.files import Json
from bakery.local.ec2.call import timestamp
from bakery.local.protocol import Refusal
from bakery.local.store import Resource, Store

NULL = "null"  # the id of what was stored while the bucket kept no versions


def object_id(bucket: str, key: str) -> str:
    return hashlib.sha256(f"{bucket}/{key}".encode()).hexdigest()[:32]


def status(bucket: Resource) -> str:
    """`Enabled`, `Suspended`, or an empty string for a bucket that has never kept versions."""
    setting = bucket.private["settings"].get("versioning")
    return ElementTree.fromstring(setting).findtext("{*}Status", "") if setting else ""


def is_marker(version: Json) -> bool:
    """Whether a version says that the object was deleted."""
    return "ETag" not in version


def xml_answer(root: str, children: list[tuple[str, str | Json]]) -> Response:
    """An answer whose elements hold text, or one level of further elements."""
    top = ElementTree.Element(root, xmlns="http://s3.amazonaws.com/doc/2006-03-01/")
    for name, content in children:
        element = ElementTree.SubElement(top, name)
        if isinstance(content, str):
            element.text = content
            continue
        for field, value in content.items():
            ElementTree.SubElement(element, field).text = str(value)
    return Response(ElementTree.tostring(top), content_type="application/xml")


class History:
    """The versions of one key, oldest first. Their bodies are files in `folder`."""

    def __init__(self, store: Store, folder: Path, bucket: Resource, key: str) -> None:
        self.store = store
        self.folder = folder
        self.bucket = bucket
        self.key = key
        self.id = object_id(bucket.id, key)

    @property
    def versions(self) -> list[Json]:
        stored = self.store.get("object-history", self.id)
        return list(stored.data["Versions"]) if stored else []

    def catch_up(self) -> None:
        """Take in a current object that was stored before versions were kept, or by an earlier release."""
        current = self.store.get("object", self.id)
        if current is None:
            return
        body = (self.folder / self.id).read_bytes()
        if not self.versions or self.versions[-1].get("ETag") != _etag(body):
            self._append(NULL, body, current.data["ContentType"])

    def add(self, body: bytes | None, content_type: str = "") -> str:
        """Add a version, or without a body a delete marker. Gives its id."""
        version_id = secrets.token_hex(16) if status(self.bucket) == "Enabled" else NULL
        self._append(version_id, body, content_type)
        return version_id

    def remove(self, version_id: str) -> None:
        if any(version["VersionId"] == version_id for version in self.versions):
            self._save([version for version in self.versions if version["VersionId"] != version_id])
            self._path(version_id).unlink(missing_ok=True)

    def find(self, version_id: str) -> Json:
        """A version that has a body. Raises for any other."""
        for version in self.versions:
            if version["VersionId"] != version_id:
                continue
            if is_marker(version):
                raise Refusal("MethodNotAllowed", "The specified method is not allowed against this resource.", 405)
            return version
        raise Refusal("NoSuchVersion", "The specified version does not exist.", 404)

    def body(self, version: Json) -> bytes:
        return self._path(version["VersionId"]).read_bytes()

    def answer(self, version_id: str) -> Response:
        """The answer to a GET or HEAD of a version."""
        version = self.find(version_id)
        headers = {"ETag": version["ETag"], "x-amz-version-id": version_id}
        response = Response(self.body(version), headers=headers, content_type=version["ContentType"])
        response.last_modified = times.parse_instant(version["LastModified"])
        return response

    def listed(self) -> list[tuple[str, str | Json]]:
        """The key's part of ListObjectVersions, newest first."""
        entries: list[tuple[str, str | Json]] = []
        for version in reversed(self.versions):
            shown = {name: value for name, value in version.items() if name != "ContentType"}
            shown |= {"Key": self.key, "IsLatest": "false" if entries else "true"}
            entries.append(("DeleteMarker" if is_marker(version) else "Version", shown))
        return entries

    def _append(self, version_id: str, body: bytes | None, content_type: str) -> None:
        self.remove(version_id)  # a key has at most one null version
        version: Json = {"VersionId": version_id, "LastModified": timestamp()}
        if body is not None:
            files.write_atomic(self._path(version_id), body, 0o600)
            version |= {"ETag": _etag(body), "Size": len(body), "ContentType": content_type}
        self._save([*self.versions, version])

    def _save(self, versions: list[Json]) -> None:
        if versions:
            data = {"Bucket": self.bucket.id, "Key": self.key, "Versions": versions}
            self.store.add("object-history", self.id, self.bucket.owner, data)
        elif stored := self.store.get("object-history", self.id):
            self.store.remove(stored)

    def _path(self, version_id: str) -> Path:
        return self.folder / f"{self.id}.{version_id}"


def _etag(body: bytes) -> str:
    return f'"{hashlib.md5(body, usedforsecurity=False).hexdigest()}"'
