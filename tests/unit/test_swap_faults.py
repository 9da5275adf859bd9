"""What an outage of AWS or an interrupt makes of a swap, and advice about it that loses no files."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError, TokenRetrievalError

from bakery import aws
from bakery.cli import cluster as cluster_commands
from bakery.cluster.swap import SwapRefused, replacement
from bakery.core.errors import BakeryError, NoCapacity, Outage
from tests import in_process
from tests.scripted import refuse
from tests.unit.test_launch import IMAGE, account
from tests.unit.test_swap import CREATE, ec2, image_with, refusal

__all__ = ["account", "ec2"]


def answered(code, status):
    return ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, "DescribeVolumes")


def interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("error", "is_outage"),
    [
        (answered("InternalError", 500), True),
        (answered("ThrottlingException", 400), True),
        (answered("ExpiredToken", 400), True),
        (EndpointConnectionError(endpoint_url="http://scripted.invalid"), True),
        (TokenRetrievalError(provider="sso", error_msg="expired"), True),
        (answered("UnauthorizedOperation", 403), False),
        (answered("InvalidParameterValue", 400), False),
    ],
)
def test_an_outage_is_told_from_an_answer_that_would_come_again(error, is_outage):
    assert isinstance(aws.explain(error), Outage) == is_outage


@pytest.mark.parametrize("call", [CREATE, "DescribeVolumes"])
@pytest.mark.parametrize(("code", "is_outage"), [("RequestExpired", True), ("UnauthorizedOperation", False)])
def test_a_refusal_says_whether_it_is_due_to_an_outage(ec2, call, code, is_outage):
    ec2.account.answers[call] = refuse(code)
    assert refusal(ec2, image_with(), code).is_outage == is_outage


def test_credentials_that_expire_between_two_tasks_are_named_before_the_mending(ec2):
    ec2.endings = ["succeeded", "RequestExpired"]
    with pytest.raises(NoCapacity, match=r"(?s)Log in.*cluster swap train"):
        ec2.cluster().swap(image_with())


def test_a_swap_that_aws_fails_at_its_last_call_offers_a_swap_since_up_would_refuse(ec2, monkeypatch):
    def expired(*_):
        raise answered("RequestExpired", 400)

    monkeypatch.setattr(replacement, "mark_whole", expired)
    with pytest.raises(NoCapacity, match=r"(?s)Log in.*cluster swap train") as raised:
        ec2.cluster().swap(image_with())
    assert "cluster up" not in str(raised.value)
    assert ec2.listed().is_half_swapped


def test_an_interrupted_swap_says_how_to_mend_it(project, monkeypatch, caplog):
    monkeypatch.setattr(cluster_commands, "find", lambda name, owner: SimpleNamespace(swap=interrupt))
    monkeypatch.setattr("sys.stdin.isatty", lambda: False)
    in_process.run("cluster", "swap", "train", "--image", "web", code=130)
    assert "`bakery cluster swap train --image IMAGE` mends it" in caplog.text


def test_an_interrupt_as_a_loan_ends_says_how_to_get_the_disks_back(ec2, caplog):
    cluster = ec2.cluster()
    with pytest.raises(KeyboardInterrupt), cluster.borrowed():
        cluster.swap(image_with())
        ec2.account.answers[CREATE] = interrupt
    assert f"`bakery cluster swap train --image {IMAGE.name}` puts them back" in caplog.text


def test_the_end_of_a_loan_warns_that_a_swap_would_erase_disks_that_never_left(ec2):
    cluster = ec2.cluster()
    ec2.endings = ["RequestExpired"]
    with pytest.raises(BakeryError, match="Otherwise it has them, and that swap would erase them"), cluster.borrowed():
        with pytest.raises(SwapRefused):
            cluster.swap(image_with())
        ec2.account.answers["DescribeVolumes"] = refuse("RequestExpired")
    assert ec2.has_its_own_volumes() and ec2.listed().state == "running"


@pytest.mark.parametrize(("tasks", "own_image"), [([], "the image that it had before"), (["succeeded"], IMAGE.name)])
def test_the_owner_of_a_loan_that_was_cut_short_is_told_which_image_saves_the_files(ec2, tasks, own_image):
    cluster = ec2.cluster()
    ec2.endings = [*tasks, "RequestExpired"]
    ec2.account.answers["DeleteTags"] = refuse("RequestExpired")
    with pytest.raises(NoCapacity), cluster.borrowed():
        try:
            cluster.swap(image_with())
        finally:
            ec2.account.answers["DescribeVolumes"] = refuse("RequestExpired")
    with pytest.raises(BakeryError, match=f"only {own_image} brings its files back"):
        ec2.cluster().select()
