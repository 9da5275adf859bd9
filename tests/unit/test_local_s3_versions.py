"""The versions that the local cloud's S3 keeps. boto3's requests are handed to it in this process."""

import io
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError
from urllib3 import HTTPResponse
from werkzeug.test import EnvironBuilder

from bakery import aws
from bakery.core import settings
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal
from bakery.local.s3 import S3
from bakery.local.store import Store
from bakery.registry.record import Record
from bakery.registry.shelves import BucketShelf
from tests.scripted import ACCOUNT


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    service = S3(Store(folder / "state"), Moto(), folder / "objects")

    def answer(request, **_):
        url = urlsplit(request.url)
        body = request.body.read() if hasattr(request.body, "read") else request.body
        headers = {
            name: value.decode() if isinstance(value, bytes) else value for name, value in request.headers.items()
        }
        builder = EnvironBuilder(url.path, query_string=url.query, method=request.method, headers=headers, data=body)
        received = builder.get_request()
        received.environ["RAW_URI"] = f"{url.path}?{url.query}"
        try:
            response = service.handle(Caller(ACCOUNT, "us-east-1"), received)
        except Refusal as refusal:
            response = refusal.response(received)
        raw = HTTPResponse(io.BytesIO(response.get_data()), preload_content=False)
        return AWSResponse(request.url, response.status_code, dict(response.headers), raw)

    config = Config(request_checksum_calculation="when_required")
    client = boto3.Session("key", "secret").client("s3", "us-east-1", endpoint_url="http://s3.invalid", config=config)
    client.meta.events.register("before-send", answer)
    return client


@pytest.fixture
def versioned(s3, request):
    """Names a key that held `one` before its bucket kept versions, then `two`, and was then deleted."""
    place = {"Bucket": f"b{abs(hash(request.node.name))}", "Key": "a b/c.json"}
    s3.create_bucket(Bucket=place["Bucket"])
    s3.put_object(**place, Body=b"one")
    s3.put_bucket_versioning(Bucket=place["Bucket"], VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(**place, Body=b"two")
    s3.delete_object(**place)
    return place


@pytest.fixture
def record(s3, versioned, monkeypatch):
    monkeypatch.setattr(aws.Cloud, "client", lambda *_: s3)
    monkeypatch.setattr(aws.Cloud, "account", ACCOUNT)
    return Record(aws.Cloud(settings.load(), None, "us-east-1", None), versioned["Bucket"])


def test_the_record_reads_what_a_deleted_key_held(record, versioned):
    assert record.was_deleted(versioned["Key"])
    assert not record.was_deleted("never.json")
    assert list(record.versions(versioned["Key"])) == [b"two", b"one"]


def test_a_deleted_key_is_free_for_a_conditional_write(record, versioned):
    record.update(versioned["Key"], lambda stored: {"count": 1})
    record.update(versioned["Key"], lambda stored: {"count": stored["count"] + 1})
    assert record.read(versioned["Key"]) == {"count": 2}
    assert len(list(record.versions(versioned["Key"]))) == 4


def test_a_bucket_that_the_record_makes_keeps_versions_for_a_while(s3, record):
    made = Record(record.cloud, "made-by-a-build")
    made.ensure()
    assert made.keeps_versions()
    assert s3.get_bucket_lifecycle_configuration(Bucket=made.bucket)["Rules"]


def test_removing_the_delete_marker_brings_an_object_back(s3, versioned):
    [marker] = s3.list_object_versions(Bucket=versioned["Bucket"])["DeleteMarkers"]
    assert "Contents" not in s3.list_objects_v2(Bucket=versioned["Bucket"])
    s3.delete_object(**versioned, VersionId=marker["VersionId"])
    assert s3.get_object(**versioned)["Body"].read() == b"two"


def test_an_earlier_version_can_be_copied_over_the_object(s3, versioned):
    s3.copy_object(**versioned, CopySource=versioned | {"VersionId": "null"})
    assert s3.get_object(**versioned)["Body"].read() == b"one"


def test_a_bucket_can_be_deleted_only_without_versions(s3, versioned):
    bucket = {"Bucket": versioned["Bucket"]}
    with pytest.raises(ClientError, match="BucketNotEmpty"):
        s3.delete_bucket(**bucket)
    listed = s3.list_object_versions(**bucket)
    named = [
        {"Key": each["Key"], "VersionId": each["VersionId"]} for each in listed["Versions"] + listed["DeleteMarkers"]
    ]
    s3.delete_objects(**bucket, Delete={"Objects": named})
    s3.delete_bucket(**bucket)
    assert bucket["Bucket"] not in [each["Name"] for each in s3.list_buckets()["Buckets"]]


def test_what_the_cache_removes_leaves_no_version_to_be_billed(s3, record, tmp_path):
    shelf = BucketShelf(record)
    for content in (b"one", b"two"):
        (tmp_path / "file").write_bytes(content)
        shelf.put("nccl/entry", tmp_path / "file")
    shelf.remove([file for file in shelf.everything() if not file.is_current])
    assert list(record.versions("compiled/nccl/entry")) == [b"two"]
    s3.delete_object(Bucket=record.bucket, Key="compiled/nccl/entry")
    shelf.remove(shelf.everything())
    assert not {"Versions", "DeleteMarkers"} & s3.list_object_versions(Bucket=record.bucket, Prefix="compiled/").keys()
