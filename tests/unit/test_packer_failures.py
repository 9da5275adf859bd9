"""What bakery makes of Packer's output, and of credentials that run out."""

import io
from datetime import timedelta

import pytest

from bakery import aws
from bakery.aws.lease import Lease
from bakery.aws.network import Subnet
from bakery.bake.ami import expiry, failures
from bakery.bake.ami.transcript import Transcript
from bakery.core import settings, times
from bakery.core.errors import BakeryError, NoCapacity
from tests.scripted import in_turn, instance, refuse, reservations

# As step_run_spot_instance.go and step_run_source_instance.go of packer-plugin-amazon word them.
FLEET = "Error waiting for fleet request (fleet-84363b4e) to become ready:"
LAUNCH = "Error launching source instance: "
SUBNETS = [Subnet(f"subnet-{zone}", "vpc-1", f"us-east-1{zone}", "") for zone in "ab"]


def transcript_of(*lines):
    transcript = Transcript(io.StringIO())
    for line in lines:
        transcript.read(f"==> amazon-ebs.image: {line}")
    return transcript


def failure_of(*lines):
    return failures.of(transcript_of(*lines))


@pytest.mark.parametrize(
    "line",
    [
        FLEET + "There is no Spot capacity available that matches your request.",
        FLEET + "Unable to fulfill capacity due to your request configuration. Please adjust your request.",
        FLEET + "We currently do not have sufficient m8g.24xlarge capacity in the Availability Zone you requested",
        FLEET + "Your Spot request price of 0.001 is lower than the minimum required Spot request fulfillment price",
        FLEET + "Your requested instance type (m5.xlarge) is not supported in your requested Availability Zone",
        LAUNCH + "InsufficientInstanceCapacity: Insufficient capacity.",
    ],
)
def test_without_capacity_the_builder_tries_each_zone_and_then_exits_3(scripted, line):
    failure, retries = failure_of(line), failures.Retries(scripted.cloud, SUBNETS, "m5.xlarge")
    assert retries.prepare(failure) is True
    assert retries.subnets == SUBNETS[1:]
    assert retries.prepare(failure) is False
    assert failure.exit_code == 3


@pytest.mark.parametrize(
    "line",
    [
        FLEET + "Max spot instance count exceeded",
        FLEET + "You have requested more vCPU capacity than your current vCPU limit of 32 allows",
        LAUNCH + "VcpuLimitExceeded: You have requested more vCPU capacity than your current vCPU limit of 32 allows",
    ],
)
def test_a_full_quota_is_waited_out_for_an_hour_in_the_same_zone(scripted, line):
    scripted.answers["DescribeInstances"] = reservations(instance("i-other"))
    failure, retries = failure_of(line), failures.Retries(scripted.cloud, SUBNETS, "m5.xlarge")
    while retries.prepare(failure):
        pass
    assert scripted.now // 60 == 60
    assert retries.subnets == SUBNETS
    assert failure.exit_code == 3


def test_a_quota_that_no_other_instance_uses_is_not_waited_for_long(scripted):
    failure, retries = failure_of(LAUNCH + "VcpuLimitExceeded"), failures.Retries(scripted.cloud, SUBNETS, "m5.xlarge")
    while retries.prepare(failure):
        pass
    assert scripted.now // 60 == 2


def test_packer_runs_again_if_ec2_did_not_know_the_new_key_yet(scripted):
    failure = failure_of(LAUNCH + "InvalidKeyPair.NotFound: The key pair 'k' does not exist")
    assert failures.Retries(scripted.cloud, SUBNETS, "m5.xlarge").prepare(failure)


@pytest.mark.parametrize("words", ["Unsupported kernel", "/etc/x does not exist"])
def test_a_failure_after_the_launch_is_never_tried_again(scripted, words):
    failure = failure_of("Instance ID: i-0a", words)
    assert not isinstance(failure, NoCapacity)
    assert not failures.Retries(scripted.cloud, SUBNETS, "m5.xlarge").prepare(failure)


def test_ids_that_a_role_prints_are_not_taken_for_the_bakes_own():
    of_a_role = ["Instance ID: i-0bad", "Creating AMI x from instance i-0bad", "AMI: ami-0bad"]
    transcript = transcript_of("Instance ID: i-0a", *of_a_role, "Creating AMI web from instance i-0a", "AMI: ami-0a")
    assert transcript.instance_id == "i-0a"
    assert transcript.ami_id == "ami-0a"


def export_credentials(monkeypatch, lasting):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", times.iso(times.now() + lasting))


@pytest.mark.parametrize(("minutes", "last_bake"), [(-1, None), (10, None), (50, 3600)])
def test_credentials_that_expire_before_the_bake_can_end_are_refused(scripted, monkeypatch, minutes, last_bake):
    export_credentials(monkeypatch, timedelta(minutes=minutes))
    with pytest.raises(BakeryError, match="credentials expire at"):
        expiry.require_time(scripted.cloud, lambda: last_bake)


def test_credentials_that_may_not_last_draw_a_warning(scripted, monkeypatch, caplog):
    export_credentials(monkeypatch, timedelta(hours=2))
    expiry.require_time(scripted.cloud, lambda: 3600)
    assert "a longer bake will fail" in caplog.text


def test_exported_credentials_that_have_expired_are_left_for_aws_to_refuse(project, monkeypatch):
    export_credentials(monkeypatch, timedelta(minutes=-1))
    cloud = aws.connect(settings.load(region="us-east-1"))
    assert cloud.session.get_credentials().get_frozen_credentials().access_key == "key"


def watch_for_an_hour(scripted):
    watch = expiry.Watch(Lease(scripted.cloud, times.now()))
    for scripted.now in range(0, 3600, 10):
        watch.check()


def test_a_bake_ends_ten_minutes_after_its_credentials(scripted):
    scripted.answers["DescribeKeyPairs"] = refuse("RequestExpired")
    with pytest.raises(BakeryError, match="expired during the bake"):
        watch_for_an_hour(scripted)
    assert scripted.now == 660


def test_a_bake_goes_on_if_the_user_logs_in_again(scripted, caplog):
    scripted.answers["DescribeKeyPairs"] = in_turn("RequestExpired", "RequestExpired", {})
    watch_for_an_hour(scripted)
    assert caplog.text.count("unless you log in again") == 1
