"""S3: moto answers, and this layer checks the owner, keeps buckets and objects on disk, and keeps their versions."""

from pathlib import Path
from urllib.parse import parse_qs, quote, unquote
from xml.etree import ElementTree

from werkzeug import Request, Response

from bakery.core import files
from bakery.core.files import Json
from bakery.local import s3_versions
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal
from bakery.local.s3_versions import History, is_marker, xml_answer
from bakery.local.store import Resource, Store

_XML = {"Content-Type": "application/xml"}
# Requests with these change no object's body.
_NO_NEW_BODY = ("acl", "legal-hold", "partNumber", "retention", "tagging", "uploads")


def _require_owner(bucket: Resource, key: str, caller: Caller, request: Request) -> None:
    is_creation = request.method == "PUT" and not key and not request.args
    if bucket.account != caller.account and is_creation:
        raise Refusal("BucketAlreadyExists", "Another account has a bucket of that name.", 409)
    expected = request.headers.get("x-amz-expected-bucket-owner", bucket.account)
    if bucket.account != caller.account or bucket.account != expected:
        raise Refusal("AccessDenied", "Access Denied", 403)


def _version_headers(version: Json) -> dict[str, str]:
    headers = {"x-amz-version-id": version["VersionId"]}
    if is_marker(version):
        headers["x-amz-delete-marker"] = "true"
    return headers


class S3:
    """Answers S3 requests. Objects' bodies are files in `folder`."""

    def __init__(self, store: Store, moto: Moto, folder: Path) -> None:
        self.store = store
        self.moto = moto
        self.folder = folder
        # What moto has not been given yet. Objects go back on demand, so a start takes no longer with many.
        self._unrestored_buckets = {bucket.id for bucket in store.all("bucket")}
        self._unrestored_objects = {(found.data["Bucket"], found.data["Key"]): found for found in store.all("object")}

    def handle(self, caller: Caller, request: Request) -> Response:
        name, _, key = request.path.lstrip("/").partition("/")
        with self.moto.lock:
            bucket = self.store.get("bucket", name)
            if bucket:
                _require_owner(bucket, key, caller, request)
            self._restore_buckets()
            self._restore_objects(name, key, request)
            if bucket and not key and "versioning" in request.args:
                return self._answer_about_versioning(bucket, request)
            if bucket and s3_versions.status(bucket):
                if key:
                    return self._answer_about_versioned_object(bucket, key, caller, request)
                return self._answer_about_versioned_bucket(bucket, caller, request)
            return self._forward(caller, name, key, request)

    def _forward(self, caller: Caller, name: str, key: str, request: Request) -> Response:
        response = self.moto.forward(caller, "s3", request)
        if request.method in ("PUT", "POST", "DELETE") and response.status_code < 300:
            self._keep(caller, name, key, request)
        return response

    def _answer_about_versioning(self, bucket: Resource, request: Request) -> Response:
        if request.method != "PUT":
            status = s3_versions.status(bucket)
            return xml_answer("VersioningConfiguration", [("Status", status)] if status else [])
        setting = request.get_data(as_text=True)
        if ElementTree.fromstring(setting).findtext("{*}Status") not in ("Enabled", "Suspended"):
            raise Refusal("MalformedXML", "The status must be Enabled or Suspended.")
        bucket.private["settings"]["versioning"] = setting
        self.store.save(bucket)
        return Response()

    def _answer_about_versioned_bucket(self, bucket: Resource, caller: Caller, request: Request) -> Response:
        if "versions" in request.args:
            prefix = request.args.get("prefix", "")
            entries = [entry for history in self._histories(bucket, prefix) for entry in history.listed()]
            return xml_answer("ListVersionsResult", [("Name", bucket.id), ("IsTruncated", "false"), *entries])
        if "delete" in request.args:
            deleted: list[tuple[str, str | Json]] = []
            for named in ElementTree.fromstring(request.get_data()).iterfind("{*}Object"):
                key = named.findtext("{*}Key", "")
                self._delete(self._history(bucket, key), named.findtext("{*}VersionId"))
                deleted.append(("Deleted", {"Key": key}))
            return xml_answer("DeleteResult", deleted)
        if request.method == "DELETE" and not request.args and self._histories(bucket, ""):
            raise Refusal("BucketNotEmpty", "You must delete all versions in the bucket.", 409)
        return self._forward(caller, bucket.id, "", request)

    def _answer_about_versioned_object(self, bucket: Resource, key: str, caller: Caller, request: Request) -> Response:
        if any(name in request.args for name in _NO_NEW_BODY):
            return self._forward(caller, bucket.id, key, request)
        history = self._history(bucket, key)
        version_id = request.args.get("versionId")
        if request.method == "DELETE" and "uploadId" not in request.args:
            return Response(status=204, headers=self._delete(history, version_id))
        if version_id:
            return history.answer(version_id)
        if "?versionId=" in request.headers.get("x-amz-copy-source", ""):
            return self._copy_version(history, caller, request)

        response = self._forward(caller, bucket.id, key, request)
        if request.method in ("PUT", "POST") and response.status_code < 300:
            current = self.store.get("object", history.id)
            assert current
            history.add((self.folder / history.id).read_bytes(), current.data["ContentType"])
        if history.versions:
            response.headers.update(_version_headers(history.versions[-1]))
        return response

    def _history(self, bucket: Resource, key: str) -> History:
        history = History(self.store, self.folder, bucket, key)
        history.catch_up()
        return history

    def _histories(self, bucket: Resource, prefix: str) -> list[History]:
        stored = [*self.store.all("object"), *self.store.all("object-history")]
        keys = {found.data["Key"] for found in stored if found.data["Bucket"] == bucket.id}
        return [self._history(bucket, key) for key in sorted(keys) if key.startswith(prefix)]

    def _delete(self, history: History, version_id: str | None) -> dict[str, str]:
        """Remove one version for good, or without an id hide the object behind a marker. Gives the answer's headers."""
        if version_id is None:
            version_id = history.add(None)
        else:
            history.remove(version_id)
        self._make_newest_current(history)
        markers = [version for version in history.versions if version["VersionId"] == version_id]
        return _version_headers(markers[0]) if markers else {"x-amz-version-id": version_id}

    def _copy_version(self, history: History, caller: Caller, request: Request) -> Response:
        path, _, query = request.headers["x-amz-copy-source"].partition("?")
        name, _, key = unquote(path).lstrip("/").partition("/")
        bucket = self.store.get("bucket", name)
        if bucket is None or bucket.account != caller.account:
            raise Refusal("NoSuchBucket", "The caller has no such bucket to copy from.", 404)
        source = self._history(bucket, key)
        version = source.find(parse_qs(query)["versionId"][0])
        history.add(source.body(version), version["ContentType"])
        self._make_newest_current(history)
        copy = history.versions[-1]
        response = xml_answer("CopyObjectResult", [("ETag", copy["ETag"]), ("LastModified", copy["LastModified"])])
        response.headers.update(_version_headers(copy))
        return response

    def _make_newest_current(self, history: History) -> None:
        name, owner = history.bucket.id, history.bucket.owner
        path = quote(f"/{name}/{history.key}")
        self._unrestored_objects.pop((name, history.key), None)
        if history.versions and not is_marker(history.versions[-1]):
            newest = history.versions[-1]
            self.moto.send(owner, "s3", "PUT", path, "", {"Content-Type": newest["ContentType"]}, history.body(newest))
        else:
            self.moto.send(owner, "s3", "DELETE", path)
        self._mirror(owner, name, history.key)

    def _restore_buckets(self) -> None:
        for bucket in self.store.all("bucket"):
            if bucket.id in self._unrestored_buckets:
                self._unrestored_buckets.remove(bucket.id)
                for query, body in bucket.private["settings"].items():
                    if query != "versioning":
                        self.moto.send(bucket.owner, "s3", "PUT", f"/{bucket.id}", query, _XML, body.encode())

    def _restore_objects(self, name: str, key: str, request: Request) -> None:
        """Give moto the stored objects that this request may read."""
        if key and "x-amz-copy-source" not in request.headers:
            self._restore_object(name, key)
        elif request.method != "HEAD":
            prefix = request.args.get("prefix", "")
            for stored_name, stored_key in list(self._unrestored_objects):
                if stored_key.startswith(prefix):
                    self._restore_object(stored_name, stored_key)

    def _restore_object(self, name: str, key: str) -> None:
        stored = self._unrestored_objects.pop((name, key), None)
        if stored is None:
            return
        headers = {"Content-Type": stored.data["ContentType"]}
        body = (self.folder / stored.id).read_bytes()
        self.moto.send(stored.owner, "s3", "PUT", quote(f"/{name}/{key}"), "", headers, body)

    def _keep(self, caller: Caller, name: str, key: str, request: Request) -> None:
        """Store the change that a successful request made."""
        bucket = self.store.get("bucket", name)
        if key:
            self._mirror(caller, name, key)
        elif "delete" in request.args:
            for stored in self.store.all("object"):
                if stored.data["Bucket"] == name:
                    self._mirror(caller, name, stored.data["Key"])
        elif request.method == "DELETE" and bucket and not request.args:
            self.store.remove(bucket)
        elif request.method != "POST":
            # Creating a bucket is the setting with no name, and comes first.
            if bucket is None:
                bucket = Resource("bucket", name, caller.account, caller.region, {}, {"settings": {}})
            setting = request.query_string.decode()
            if request.method == "DELETE":
                bucket.private["settings"].pop(setting, None)
            else:
                bucket.private["settings"][setting] = request.get_data(as_text=True)
            self.store.save(bucket)

    def _mirror(self, caller: Caller, name: str, key: str) -> None:
        """Store what moto now holds, however it got there: a put, a copy or a multipart upload."""
        object_id = s3_versions.object_id(name, key)
        held = self.moto.send(caller, "s3", "GET", quote(f"/{name}/{key}"))
        if held.status_code == 200:
            files.write_atomic(self.folder / object_id, held.get_data(), 0o600)
            self.store.add("object", object_id, caller, {"Bucket": name, "Key": key, "ContentType": held.content_type})
        elif stored := self.store.get("object", object_id):
            self.store.remove(stored)
            (self.folder / object_id).unlink(missing_ok=True)
