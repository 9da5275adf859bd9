"""The paired gate on real local clusters, with real swaps and iperf3."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.proxy import Proxy

pytestmark = pytest.mark.slow

GATE = "gate: {suite: iperf3, seconds: 1, repeats: 1, compare: paired}"
CAPPED = ("--set", "gate.bandwidth=100mbit")
THREE_NODES = ("--set", "gate.nodes=3")
THROTTLE = "tc qdisc add dev eth0 root tbf rate {rate} latency 400ms burst 375kb"
AT_EACH_BOOT = """
mkdir -p /var/lib/cloud/scripts/per-boot && cd /var/lib/cloud/scripts/per-boot
printf '#!/bin/sh\\n%s\\n' '{command}' >throttle
chmod +x throttle
"""
# Works and rests for random spells, as other jobs on a busy machine do.
LOAD = """
import random, time
while True:
    until = time.monotonic() + random.uniform(0.2, 4)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0, 2))
"""


def bake(lab, shell):
    lab.recipe("paired", f"base: {{recipe: mpi}}\n{GATE}", shell=shell)
    return lab.build("paired")["name"]


@pytest.fixture(scope="module")
def stable(lab):
    name = bake(lab, "echo one >/etc/edition")
    lab.run("qualify", name, "--promote")
    return name


@pytest.fixture(scope="module")
def equal(lab, stable):
    return bake(lab, "echo two >/etc/edition")


@pytest.fixture(scope="module")
def slower(lab, stable):
    return bake(lab, AT_EACH_BOOT.format(command=THROTTLE.format(rate="80mbit")))


@pytest.fixture(autouse=True)
def nothing_is_left(lab, stable, equal, slower):
    before = lab.leftovers()
    yield
    assert lab.leftovers() == before


@contextmanager
def cpu_load():
    workers = [subprocess.Popen([sys.executable, "-c", LOAD]) for _ in range(2)]
    try:
        yield
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


@contextmanager
def users_cluster(lab, image, nodes, *options):
    lab.run("cluster", "up", "mine", "--image", image, "--nodes", str(nodes), *options)
    try:
        yield lambda *command: lab.run("cluster", "exec", "mine", *command).stdout
    finally:
        lab.run("cluster", "down", "mine", "--yes")


def test_an_equal_image_never_fails_in_ten_uncapped_gates_beside_a_cpu_load(lab, equal):
    with cpu_load():
        outcomes = [lab.json("qualify", equal, code=None) for _ in range(10)]
    for outcome in outcomes:
        print(outcome["verdict"], outcome["reasons"])
    assert {(outcome["verdict"], outcome["cause"]) for outcome in outcomes} <= {("passed", None), ("untested", "noise")}
    assert {outcome["comparison"]["kind"] for outcome in outcomes} == {"paired"}


def test_an_equal_image_passes_under_a_cap(lab, equal):
    comparison = lab.json("qualify", equal, *CAPPED)["comparison"]
    assert comparison["kind"] == "paired"
    assert 0.95 <= comparison["low"] <= comparison["ratio"] <= comparison["high"]


def test_an_image_that_is_a_fifth_slower_fails(lab, slower):
    outcome = lab.json("qualify", slower, *CAPPED, code=1)
    print(outcome["reasons"])
    assert outcome["comparison"]["kind"] == "paired"
    assert outcome["comparison"]["ratio"] == pytest.approx(0.8, abs=0.05)
    assert outcome["comparison"]["high"] < 0.95


def test_where_the_swap_is_refused_the_stored_figure_decides_and_the_verdict_says_so(lab, stable, slower):
    lab.run("bench", "run", "iperf3", "--image", stable, "--bandwidth", "100mbit", "--seconds", "1")

    def refuse(call):
        return call.error("UnauthorizedOperation") if call.action == "CreateReplaceRootVolumeTask" else None

    with Proxy(lab, refuse) as proxy:
        outcome = lab.json("qualify", slower, *CAPPED, code=1, env=proxy.env)
    assert outcome["comparison"]["kind"] == "stored"
    assert "its stored figure is used" in " ".join(outcome["reasons"])


def test_a_node_that_is_throttled_under_stable_too_is_named_and_the_image_is_not_blamed(lab, equal):
    setup = lab.write("throttle.sh", f'[ "$RANK" != 1 ] || sudo {THROTTLE.format(rate="10mbit")}')
    with users_cluster(lab, equal, 3, "--setup", setup):
        outcome = lab.json("qualify", equal, "--cluster", "mine", *THREE_NODES, code=3)
    print(outcome["reasons"])
    assert outcome["cause"] == "node"
    assert [node["healthy"] for node in outcome["health"]] == [True, False, True]
    assert [bool(node["under_stable"]) for node in outcome["health"]] == [False, True, False]
    assert outcome["health"][1]["id"] in outcome["reasons"][0]


def test_a_throttle_that_the_reboot_cures_is_not_the_images_and_the_users_files_come_back(lab, equal):
    with users_cluster(lab, equal, 2) as on_nodes:
        on_nodes("--on", "1", "--", f"echo precious >notes; sudo {THROTTLE.format(rate='10mbit')}")
        outcome = lab.json("qualify", equal, "--cluster", "mine", code=3)
        assert "precious two" in on_nodes("--on", "1", "--", "cat notes /etc/edition | xargs")
    assert outcome["reasons"][0].startswith("The node of rank 1")
