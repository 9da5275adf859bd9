"""S3: moto answers, and this layer checks the owner and keeps buckets and objects on disk."""

import hashlib
from pathlib import Path
from urllib.parse import quote

from werkzeug import Request, Response

from bakery.core import files
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Resource, Store

_XML = {"Content-Type": "application/xml"}


def _require_owner(bucket: Resource, key: str, caller: Caller, request: Request) -> None:
    is_creation = request.method == "PUT" and not key and not request.args
    if bucket.account != caller.account and is_creation:
        raise Refusal("BucketAlreadyExists", "Another account has a bucket of that name.", 409)
    expected = request.headers.get("x-amz-expected-bucket-owner", bucket.account)
    if bucket.account != caller.account or bucket.account != expected:
        raise Refusal("AccessDenied", "Access Denied", 403)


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
            if bucket := self.store.get("bucket", name):
                _require_owner(bucket, key, caller, request)
            self._restore_buckets()
            self._restore_objects(name, key, request)
            response = self.moto.forward(caller, "s3", request)
            if request.method in ("PUT", "POST", "DELETE") and response.status_code < 300:
                self._keep(caller, name, key, request)
        return response

    def _restore_buckets(self) -> None:
        for bucket in self.store.all("bucket"):
            if bucket.id in self._unrestored_buckets:
                self._unrestored_buckets.remove(bucket.id)
                for query, body in bucket.private["settings"].items():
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
        object_id = hashlib.sha256(f"{name}/{key}".encode()).hexdigest()[:32]
        held = self.moto.send(caller, "s3", "GET", quote(f"/{name}/{key}"))
        if held.status_code == 200:
            files.write_atomic(self.folder / object_id, held.get_data(), 0o600)
            self.store.add("object", object_id, caller, {"Bucket": name, "Key": key, "ContentType": held.content_type})
        elif stored := self.store.get("object", object_id):
            self.store.remove(stored)
            (self.folder / object_id).unlink(missing_ok=True)
