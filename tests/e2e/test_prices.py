"""Costs, and the policies that launchers need."""

import pytest

from tests import policy
from tests.prices import price_list
from tests.proxy import Proxy


@pytest.fixture
def proxy(site, tiny):
    with Proxy(site, price_list) as started:
        yield started


def test_a_bake_and_its_estimate_cost_the_instances_time(site, tiny, proxy):
    timings = site.json("show", "tiny")["timings"]
    expected = pytest.approx(max(60, timings["packer"] + timings["boot_test"]) / 10, abs=0.01)
    assert tiny["cost"] == expected
    assert site.json("plan", "tiny", "--force", env=proxy.env)[0]["cost"] == expected


def test_an_image_costs_its_snapshots_storage(site, proxy):
    assert site.json("images", "tiny", env=proxy.env)[0]["monthly_cost"] == 60 * 0.05


def test_without_prices_the_cost_is_unknown(site, tiny):
    assert "unknown" in site.run("plan", "tiny", "--force").stdout


def test_resolving_needs_only_its_own_policy(site, proxy):
    site.run("resolve", "tiny", "--format", "regions", env=proxy.env)
    assert {f"{call.service}:{call.action}" for call in proxy.calls} <= policy.allowed("Resolve")


def test_a_cluster_shows_its_cost_and_needs_no_policy_for_baking(site, proxy):
    assert site.json("cluster", "up", "c", "--image", "tiny", "--nodes", "1", env=proxy.env)["hourly_cost"] == 360
    assert site.json("cluster", "down", "c", "--yes", env=proxy.env)["cost"] >= 6
    assert {f"{call.service}:{call.action}" for call in proxy.calls} <= policy.allowed("Resolve", "Launch")


def test_packers_calls_are_among_those_held_to_the_policies(site, tiny):
    assert "packer ec2:CreateImage" in (site.state / "local/calls.log").read_text()
