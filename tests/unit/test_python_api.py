"""`bakery.images`, `qualify`, `promote` and `rollback` follow the rules of their commands."""

import pytest

import bakery
from bakery.bake.pipeline import BuildResult
from bakery.core.errors import NoCapacity
from tests.scripted import refuse
from tests.unit.fake_registry import HOME, version
from tests.unit.test_qualify import FIRST, SECOND, nodes

__all__ = ["nodes"]

pytestmark = pytest.mark.usefixtures("nodes")


def test_every_exported_name_is_there():
    assert [name for name in bakery.__all__ if not callable(getattr(bakery, name))] == []


def test_images_are_those_that_the_command_lists(registry):
    bakery.promote(SECOND, "canary")
    listed = bakery.images("web")
    assert [(image.version, image.channels) for image in listed] == [(version(1), ()), (version(2), ("canary",))]
    assert [image.summary() for image in listed] == registry.json("images", "web")


def test_deprecated_images_are_listed_on_request(registry):
    registry.add(3, DeprecationTime="2020-01-01T00:00:00Z")
    assert (len(bakery.images()), len(bakery.images(all=True))) == (2, 3)


def test_an_image_goes_from_a_listing_through_its_gate_to_stable_and_back(registry):
    first, second = bakery.images("web")
    assert bakery.qualify(first, promote=True).promoted
    gate = bakery.qualify(second)
    assert gate
    assert (gate.verdict, gate.value, gate.promoted) == ("passed", 60, False)
    assert bakery.promote(gate.image, "stable", reason="weekly").previous == first.version
    assert registry.pointer("stable") == second.ami_id
    assert bakery.rollback("web", "stable", reason="slow").image.ami_id == first.ami_id == registry.pointer("stable")
    assert {"weekly", "slow"} < {move["reason"] for move in registry.json("history", "web")}


def test_a_failed_gate_is_a_false_result_and_bars_stable(registry):
    gate = bakery.qualify(FIRST, promote=True, set=["gate.floor=100"])
    assert not gate
    assert gate.verdict == gate.summary()["verdict"] == "failed"
    assert "floor" in " ".join(gate.reasons)
    with pytest.raises(bakery.BakeryError, match="gate"):
        bakery.promote(FIRST, "stable")
    assert registry.pointer("stable") is None


def test_one_override_needs_no_list():
    assert bakery.qualify(FIRST, set="gate.floor=100").verdict == "failed"


def test_a_pass_that_leaves_stable_alone_says_why(caplog):
    bakery.promote(SECOND, "stable", force=True, reason="outage")
    gate = bakery.qualify(FIRST, promote=True)
    assert (gate.passed, gate.promoted) == (True, False)
    assert "which is newer" in gate.yielded
    assert gate.yielded in caplog.text


def test_images_are_equal_whichever_function_gave_them():
    first, second = bakery.images("web")
    resolved = bakery.resolve(FIRST)
    built = BuildResult(**vars(resolved), reused=True, reason="")
    assert first == resolved == built != second
    assert len({first, second, resolved, built}) == 2


def test_a_cluster_is_launched_from_an_image_that_a_function_gave(monkeypatch):
    image = bakery.resolve(FIRST, region=HOME)
    monkeypatch.setenv("BAKERY_REGION", "eu-north-1")
    with bakery.Cluster.launch(image=image, nodes=1) as cluster:
        assert cluster.found.ami_id == image.ami_id


def test_a_gate_without_capacity_is_untested_and_false(nodes):
    nodes.launch_error = NoCapacity("There is no capacity.")
    gate = bakery.qualify(FIRST)
    assert not gate
    assert gate.verdict == "untested"


def test_force_needs_a_reason(registry):
    with pytest.raises(bakery.BadInput, match="reason"):
        bakery.promote(FIRST, "stable", force=True)
    assert bakery.promote(FIRST, "stable", force=True, reason="outage").image.ami_id == registry.pointer("stable")


def test_an_image_is_looked_for_in_its_own_region(registry, monkeypatch):
    image = bakery.resolve(FIRST, region=HOME)
    monkeypatch.setenv("BAKERY_REGION", "eu-north-1")
    bakery.promote(image, "canary")
    assert registry.pointer("canary") == image.ami_id


def test_a_refusal_by_aws_is_an_error_of_bakerys(registry):
    registry.before["DescribeImages"] = lambda region, arguments: refuse("UnauthorizedOperation")()
    with pytest.raises(bakery.BakeryError, match="DescribeImages"):
        bakery.images()
