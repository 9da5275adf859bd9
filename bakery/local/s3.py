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


class S3:
    def __init__(self, store: Store, moto: Moto, folder: Path) -> None:
        self.store = store
        self.moto = moto
        self.folder = folder
        # What moto has not been given yet. Objects go back on demand, so a start takes no longer with many.
        self._buckets = {bucket.id for bucket in store.all("bucket")}
        self._objects = {(o.data["Bucket"], o.data["Key"]): o for o in store.all("object")}

    def handle(self, caller: Caller, request: Request) -> Response:
        name, _, key = request.path.lstrip("/").partition("/")
        with self.moto.lock:
            if bucket := self.store.get("bucket", name):
                expected = request.headers.get("x-amz-expected-bucket-owner", bucket.account)
                if bucket.account != caller.account and request.method == "PUT" and not (key or request.args):
                    raise Refusal("BucketAlreadyExists", "Another account has a bucket of that name.", 409)
                if bucket.account != caller.account or bucket.account != expected:
                    raise Refusal("AccessDenied", "Access Denied", 403)
            self._restore(name, key, request)
            response = self.moto.forward(caller, "s3", request)
            if request.method in ("PUT", "POST", "DELETE") and response.status_code < 300:
                self._keep(caller, name, key, request)
        return response

    def _restore(self, name: str, key: str, request: Request) -> None:
        for bucket in self.store.all("bucket"):
            if bucket.id in self._buckets:
                self._buckets.remove(bucket.id)
                for query, body in bucket.private["settings"].items():
                    self.moto.send(bucket.owner, "s3", "PUT", f"/{bucket.id}", query, _XML, body.encode())
        if key and "x-amz-copy-source" not in request.headers:
            wanted = [(name, key)] if (name, key) in self._objects else []
        elif request.method == "HEAD":
            wanted = []
        else:
            prefix = request.args.get("prefix", "")
            wanted = [entry for entry in self._objects if entry[1].startswith(prefix)]
        for entry in wanted:
            stored = self._objects.pop(entry)
            headers = {"Content-Type": stored.data["ContentType"]}
            body = (self.folder / stored.id).read_bytes()
            self.moto.send(stored.owner, "s3", "PUT", quote("/" + "/".join(entry)), "", headers, body)

    def _keep(self, caller: Caller, name: str, key: str, request: Request) -> None:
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
            bucket = bucket or Resource("bucket", name, caller.account, caller.region, {}, {"settings": {}})
            bucket.private["settings"][request.query_string.decode()] = request.get_data(as_text=True)
            if request.method == "DELETE":
                del bucket.private["settings"][request.query_string.decode()]
            self.store.save(bucket)

    def _mirror(self, caller: Caller, name: str, key: str) -> None:
        """Store what moto now holds, however it got there: a put, a copy or a multipart upload."""
        id = hashlib.sha256(f"{name}/{key}".encode()).hexdigest()[:32]
        held = self.moto.send(caller, "s3", "GET", quote(f"/{name}/{key}"))
        if held.status_code == 200:
            files.write_atomic(self.folder / id, held.get_data(), 0o600)
            self.store.add("object", id, caller, {"Bucket": name, "Key": key, "ContentType": held.content_type})
        elif stored := self.store.get("object", id):
            self.store.remove(stored)
            (self.folder / id).unlink(missing_ok=True)
