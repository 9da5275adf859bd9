"""What the local cloud does with a baked image."""

import os
import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.test_local_cloud import STRANGER, refused
from tests.project import Project, until


def test_it_refuses_what_aws_refuses_of_images_and_parameters(site, tiny):
    ec2, ssm, id = site.client(), site.client("ssm"), tiny["ami_id"]
    assert refused(ec2.register_image, Name=tiny["name"]) == "InvalidAMIName.Duplicate"
    assert refused(ec2.register_image, Name="a+b") == "InvalidAMIName.Malformed"
    assert refused(ec2.describe_images, ImageIds=[id], MaxResults=5) == "InvalidParameterCombination"
    past = datetime.now(UTC) - timedelta(minutes=1)
    assert refused(ec2.enable_image_deprecation, ImageId=id, DeprecateAt=past) == "InvalidParameterValue"
    sharing = {"Add": [{"UserId": STRANGER}]}
    assert refused(ec2.modify_image_attribute, ImageId=id, LaunchPermission=sharing) == "InvalidParameter"
    assert refused(site.client(account=STRANGER).describe_images, ImageIds=[id]) == "InvalidAMIID.NotFound"
    put = {"Name": "/bakery/tiny/latest", "Type": "String", "Overwrite": True}
    assert refused(ssm.put_parameter, **put, Value=id) == "ValidationException"
    ssm.put_parameter(**put, Value="ami-0123456789abcdef0", DataType="aws:ec2:image")
    assert ssm.get_parameter(Name=put["Name"])["Parameter"]["Value"] == id


@pytest.mark.slow
def test_everything_survives_a_kill_and_a_stop(site, tiny):
    with site.instance(tiny) as ssh:
        ssh("touch /tmp/same-boot")
        os.kill(site.json("local", "status")["pid"], signal.SIGKILL)
        until(lambda: not site.json("local", "status")["running"])
        assert site.run("resolve", "tiny").stdout.strip() == tiny["ami_id"]
        until(lambda: ssh("ls /tmp/same-boot", code=None))
    assert site.json("local", "down")["running"] is False
    assert site.json("show", "tiny")["ami_id"] == tiny["ami_id"]
    assert site.build("tiny")["reused"]
    with site.instance(tiny) as ssh:
        assert tiny["fingerprint"] in ssh("cat /etc/bakery/manifest.json")


@pytest.mark.slow
def test_two_homes_do_not_collide(site, tiny, tmp_path):
    other = Project(tmp_path)
    try:
        assert other.json("images") == []
        assert other.variables()["AWS_ENDPOINT_URL"] != site.variables()["AWS_ENDPOINT_URL"]
        assert "--yes" in other.run("local", "reset", code=2).stderr
    finally:
        other.run("local", "reset", "--yes")
    assert not (other.state / "local").exists()
    assert [found["ami_id"] for found in site.json("images", "tiny")] == [tiny["ami_id"]]
