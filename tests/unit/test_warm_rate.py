"""EBS's volume initialization rate: who asks for it, what it is said to cost, and what a refusal leads to."""

import logging

import pytest

from bakery import aws
from bakery.aws import warm_rate
from bakery.aws.warm_rate import PARAMETER
from bakery.core import settings
from bakery.core.errors import BadInput, NoCapacity
from bakery.local.ec2 import initialization
from bakery.local.protocol import Refusal
from tests.scripted import in_turn
from tests.unit.test_launch import DISK, account, failed_launch, preview
from tests.unit.test_swap import CREATE, Ec2, image_with

__all__ = ["account"]


def choose(account, rate):
    account.cloud.settings = account.cloud.settings.model_copy(update={"warm_rate": rate})


def rates(requests):
    """Of launches or of replacements."""
    disks = [each["BlockDeviceMappings"][0]["Ebs"] if "BlockDeviceMappings" in each else each for each in requests]
    return [disk.get(PARAMETER) for disk in disks]


@pytest.mark.parametrize(("text", "value"), [("100", 100), ("300", 300), ("OFF", "off")])
def test_the_setting_takes_a_rate_or_off(project, monkeypatch, text, value):
    monkeypatch.setenv("BAKERY_WARM_RATE", text)
    assert settings.load().warm_rate == value


@pytest.mark.parametrize("value", ["99", "301", "0", "150.5", "true", '"fast"', "[200]"])
def test_the_setting_refuses_what_ebs_would(project, value):
    project.write("bakery.toml", f"warm_rate = {value}")
    with pytest.raises(BadInput, match=r'bakery\.toml:1: warm_rate: expected 100 to 300, in MiB/s, or "off"'):
        settings.load()


@pytest.mark.parametrize(
    ("setting", "options", "rate"),
    [
        (300, {}, None),
        (300, {"warm": True}, 300),
        (300, {"at_warm_rate": True}, 300),
        (150, {"warm": True}, 150),
        ("off", {"warm": True}, None),
        ("off", {"at_warm_rate": True}, None),
        (300, {"warm": True, "nodes": 20}, 250),
        (300, {"warm": True, "nodes": 64}, 100),  # which only a raised quota allows
    ],
)
def test_a_launch_asks_for_the_rate_only_if_it_is_wanted(account, setting, options, rate):
    choose(account, setting)
    assert rates(preview(account, **options)) == [rate]


def test_all_groups_share_the_quota(account):
    assert rates(preview(account, nodes=20, groups=["ps=5"], warm=True)) == [200, 200]


def test_a_launch_says_what_is_billed(account, caplog):
    caplog.set_level(logging.INFO, "bakery")
    sizes = {"snap-1": {"FullSnapshotSizeInBytes": 25 * 2**29}}
    account.answers["DescribeSnapshots"] = lambda SnapshotIds=(), **_: {"Snapshots": [sizes[id] for id in SnapshotIds]}
    failed_launch(account, NoCapacity, "No zone", warm=True)
    assert "at 300 MiB/s, a rate that it bills for 12.5 GiB a node" in caplog.text


def test_a_lack_of_instances_is_not_blamed_on_the_rate(account, caplog):
    failed_launch(account, NoCapacity, "No zone", warm=True)
    assert rates(account.asked("RunInstances")) == [300, 300]  # one try in each zone
    assert "Going on without" not in caplog.text


def test_a_launch_that_is_refused_either_way_tells_the_other_cause(account, caplog):
    account.answers["RunInstances"] = in_turn("VolumeLimitExceeded", "VcpuLimitExceeded")
    failed_launch(account, aws.ClientError, "VcpuLimitExceeded", warm=True)
    first, second = account.asked("RunInstances")
    assert rates([first, second]) == [300, None]
    assert first["ClientToken"] != second["ClientToken"]  # or EC2 would refuse the changed request
    assert "Going on without" not in caplog.text


def sending(code, message):
    """Gives the requests that are sent, and a sender that has the first one refused."""
    sent = []

    def send(request):
        sent.append(request)
        if len(sent) == 1:
            raise aws.ClientError({"Error": {"Code": code, "Message": message}}, "RunInstances")
        return "launched"

    return sent, send


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("AnyCode", "You've reached your quota for the cumulative volume initialization rate"),
        ("UnauthorizedOperation", "with an explicit deny in a service control policy"),
        ("UnsupportedOperation", "not in this zone"),
    ],
)
def test_a_refused_rate_is_dropped_with_a_warning(caplog, code, message):
    sent, send = sending(code, message)
    assert warm_rate.or_without(send, {"ImageId": "ami-1", PARAMETER: 300}) == "launched"
    assert sent[1] == {"ImageId": "ami-1"}
    assert "Going on without a volume initialization rate" in caplog.text and message in caplog.text


@pytest.mark.parametrize(("code", "asked"), [("InternalError", {PARAMETER: 300}), ("UnauthorizedOperation", {})])
def test_no_request_is_repeated_that_may_have_worked_or_had_no_rate(code, asked):
    sent, send = sending(code, "refused")
    with pytest.raises(aws.ClientError):
        warm_rate.or_without(send, asked)
    assert len(sent) == 1


@pytest.mark.parametrize(
    ("setting", "launched_with", "how", "rate"),
    [
        (300, {}, {}, None),
        (300, {"warm": True}, {}, 300),
        (200, {}, {"at_warm_rate": True}, 200),
        ("off", {"warm": True}, {"at_warm_rate": True}, None),
    ],
)
def test_a_swap_asks_for_the_rate_only_if_it_is_wanted(account, setting, launched_with, how, rate):
    choose(account, setting)
    Ec2(account, **launched_with).cluster().swap(image_with(), **how)
    assert rates(account.asked(CREATE)) == [rate, rate]


def test_a_swap_whose_rate_is_refused_part_way_is_whole_and_warm(account):
    ec2 = Ec2(account, warm=True)
    ec2.endings = ["succeeded", "VolumeLimitExceeded"]
    cluster = ec2.cluster()
    cluster.swap(image_with())
    assert rates(account.asked(CREATE)) == [300, 300, None]
    assert (cluster.found.state, cluster.found.ami_id) == ("running", "ami-2")
    assert cluster.fleet.ranks_that_ran("blockdev") == [0, 1]


def test_a_volume_that_is_put_back_gets_no_rate(account):
    cluster = Ec2(account, warm=True).cluster()
    with cluster.borrowed():
        cluster.swap(image_with(), at_warm_rate=True)
    assert rates(account.asked(CREATE)) == [300, 300, None, None]


def check_locally(rate, count, device="/dev/xvda"):
    initialization.check_launch([{"DeviceName": device, "Ebs": {PARAMETER: rate}}], [DISK], count)


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ((100, 1), (99, 1), "100 to 300"),
        ((300, 1), (301, 1), "100 to 300"),
        ((200, 25), (200, 26), "cumulative"),
        ((300, 1), (300, 1, "/dev/sdf"), "from a snapshot"),
    ],
)
def test_the_local_cloud_has_ebss_limits(good, bad, words):
    check_locally(*good)
    with pytest.raises(Refusal, match=words):
        check_locally(*bad)
