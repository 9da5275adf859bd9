"""The bucket's versions, and a prune that is stopped, on the local cloud. The images here have no disks."""

import signal
import threading

import pytest

from bakery.aws import tags
from tests.proxy import Proxy

BUCKET = "bakery-123456789012-us-east-1"


@pytest.fixture(scope="module")
def s3(cloud):
    """A client, and a bucket as the first release made it: without versions."""
    client = cloud.client("s3")
    client.create_bucket(Bucket=BUCKET)
    return client


def register(cloud, recipe, count):
    ids = {}
    for number in range(1, count + 1):
        marks = {tags.RECIPE: recipe, tags.VERSION: f"20260101.{number}", tags.STATE: tags.READY}
        request = {"Name": f"{recipe}-20260101.{number}", "TagSpecifications": tags.specifications(marks, "image")}
        ids[number] = cloud.client().register_image(**request)["ImageId"]
    return ids


def kept(rows):
    return {int(row["version"][9:]): " ".join(row["reasons"]) for row in rows if row["reasons"]}


@pytest.mark.slow
def test_a_lost_ledger_is_restored_after_the_cloud_has_restarted(cloud, s3):
    ids = register(cloud, "lost", 4)
    ledger = {"Bucket": BUCKET, "Key": "recipes/lost/ledger.json"}
    cloud.run("pin", ids[1])
    s3.delete_object(**ledger)
    s3.delete_object(Bucket=BUCKET, Key="witnesses/lost.json")
    cloud.run("promote", ids[2], "edge")
    before = s3.list_object_versions(Bucket=BUCKET, Prefix=ledger["Key"])["Versions"]

    cloud.run("local", "down")
    assert "bakery restore-ledger lost" in cloud.run("prune", "lost", "--keep", "1", "--yes", code=1).stderr
    assert cloud.client("s3").list_object_versions(Bucket=BUCKET, Prefix=ledger["Key"])["Versions"] == before
    assert cloud.client("s3").get_bucket_lifecycle_configuration(Bucket=BUCKET)["Rules"]
    assert "The ledger of lost is lost" in cloud.run("doctor", code=1).stdout
    cloud.run("restore-ledger", "lost")
    rows = cloud.json("prune", "lost", "--keep", "1", "--yes")
    assert kept(rows) == {1: "pinned", 2: "channel edge", 4: "among the newest 1"}


@pytest.mark.slow
def test_a_prune_that_was_stopped_spares_what_came_into_use(cloud, s3):
    ids = register(cloud, "paused", 6)
    ssm = cloud.client("ssm")
    stopped = threading.Event()

    def stop_at_the_first_removal(call):
        if call.action == "DeregisterImage" and not stopped.is_set():
            prune.send_signal(signal.SIGSTOP)
            stopped.set()

    with Proxy(cloud, stop_at_the_first_removal) as proxy:
        prune = cloud.start("prune", "paused", "--keep", "1", "--yes", env=proxy.env)
        try:
            assert stopped.wait(120)
            cloud.client().create_launch_template(LaunchTemplateName="fleet", LaunchTemplateData={"ImageId": ids[4]})
            ssm.put_parameter(Name="/ci/ami", Value=ids[3], Type="String", DataType="aws:ec2:image")
            ssm.put_parameter(Name="amis", Value=f"x,{ids[2]}", Type="StringList")
            refusal = cloud.run("publish", ids[1], "--to-region", "us-west-2", code=1).stderr
        finally:
            prune.send_signal(signal.SIGCONT)
        printed = cloud.finish(prune).stdout
    assert "A prune is removing paused:20260101.1" in refusal
    assert "used by parameter /ci/ami" in printed
    assert [row["ami_id"] for row in cloud.json("images", "paused")] == [ids[number] for number in (2, 3, 4, 6)]
