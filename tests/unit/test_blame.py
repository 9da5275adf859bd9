"""Whose fault a finding is, from `qualify`'s command line, on nodes whose faults depend on their image."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from bakery.bench.suites import SUITES
from bakery.bench.trial import Measurement
from bakery.cluster.health import Finding
from bakery.cluster.swap import SwapRefused
from bakery.core import times
from bakery.core.errors import BakeryError, Outage
from bakery.recipe.gate import Gate
from bakery.registry import resolve
from bakery.registry.verdicts import NodeCheck
from bakery.release.turns import Turns
from bakery.remote.fleet import NodeFailure
from tests.nccl_logs import log
from tests.unit.fake_registry import version
from tests.unit.test_qualify import FIRST, SECOND, nodes, stable_at_60

__all__ = ["nodes", "stable_at_60"]

MISSING = Finding("gpu-count", "It has 7 GPUs, not 8.")
ECC = Finding("ecc", "GPU 0 has uncorrectable errors.", is_hardware=True)
SILENT = Finding("unreachable", "It does not answer.")
STABLE, IMAGE = version(1), version(2)
CODES = {"passed": 0, "failed": 1, "untested": 3}
PAIRED = ("--set", "gate.compare=paired")


def by_boot(*boots):
    """The faults by rank on the image's first boot, then under `stable`, then on the image's second boot."""
    return lambda image, swaps: boots[swaps]


@pytest.mark.parametrize(
    ("boots", "verdict", "words"),
    [
        ([{1: MISSING}, {1: MISSING}], "untested", "it is the node's and not the image's"),
        ([{0: MISSING, 1: MISSING}, {0: MISSING, 1: MISSING}], "untested", "it is the node's and not the image's"),
        ([{1: MISSING}, {1: ECC}], "untested", "it is the node's and not the image's"),
        ([{1: MISSING}, {}, {}], "untested", "nor a new boot of the image shows it"),
        ([{1: MISSING}, {}, {1: MISSING}], "failed", "it is the image's fault"),
        ([{1: MISSING}, {}, {0: MISSING}], "failed", "it is the image's fault"),
        ([{1: ECC}, {}, {1: ECC}], "failed", "it is the image's fault"),
        ([{0: MISSING, 1: MISSING}, {}], "failed", "it is the image's fault"),
        ([{0: MISSING, 1: MISSING}, {0: ECC, 1: ECC}], "failed", "it is the image's fault"),
        ([{0: ECC, 1: MISSING}, {0: ECC}, {0: ECC, 1: MISSING}], "failed", "it is the image's fault"),
    ],
    ids=[
        "stable has it too",
        "both have it everywhere",
        "stable has another there",
        "the reboot cured it",
        "it comes back",
        "it comes back elsewhere",
        "hardware's fault comes back",
        "only the image has it everywhere",
        "stable has its own everywhere",
        "a sick node beside the image's fault",
    ],
)
def test_stable_on_the_same_nodes_shows_whose_fault_it_is(registry, nodes, stable_at_60, boots, verdict, words):
    nodes.faults = by_boot(*boots)
    outcome = registry.json("qualify", SECOND, code=CODES[verdict])
    assert outcome["cause"] == ("image" if verdict == "failed" else "node")
    assert "The node of rank 1 (i-1) is not healthy" in " ".join(outcome["reasons"])
    assert words in " ".join(outcome["reasons"])
    assert nodes.swaps == [STABLE, IMAGE][: len(boots) - 1]
    assert outcome["measured"] is None


def test_the_verdict_has_each_nodes_health_under_both_images_and_the_cost(registry, nodes, stable_at_60):
    nodes.faults = by_boot({1: MISSING}, {1: MISSING})
    outcome = registry.json("qualify", SECOND, code=3)
    healthy, sick = outcome["health"]
    assert (healthy["healthy"], healthy["findings"], healthy["under_stable"]) == (True, [], [])
    assert (sick["healthy"], sick["findings"]) == (False, [MISSING.sentence])
    assert MISSING.sentence in sick["under_stable"][0]
    assert outcome["cost"] == 2.5


def test_a_sick_node_does_not_bar_the_image(registry, nodes, stable_at_60):
    nodes.faults = lambda *_: {1: ECC}
    registry.run("qualify", SECOND, "--promote", code=3)
    nodes.faults = lambda *_: {}
    assert registry.json("qualify", SECOND, "--if-needed", "--promote")["promoted"]


@pytest.mark.parametrize(
    ("faults", "verdict"),
    [({1: MISSING}, "untested"), ({0: ECC, 1: ECC}, "untested"), ({0: MISSING, 1: MISSING}, "failed")],
    ids=["one node", "hardware", "every node"],
)
@pytest.mark.parametrize("obstacle", ["no stable", "a refused swap", "compare: stored"])
def test_without_stable_the_peers_and_the_kind_of_fault_decide(registry, nodes, faults, verdict, obstacle):
    if obstacle != "no stable":
        registry.run("qualify", FIRST, "--promote")
    if obstacle == "a refused swap":
        nodes.swap_error = SwapRefused("No permission.")
    options = ["--set", "gate.compare=stored"] if obstacle == "compare: stored" else []
    nodes.faults = lambda *_: faults
    assert registry.json("qualify", SECOND, *options, code=CODES[verdict])["verdict"] == verdict
    assert nodes.swaps == []


def test_gpus_that_one_node_cannot_use_under_either_image_are_that_nodes_fault(
    registry, nodes, stable_at_60, monkeypatch
):
    def wait(*_):
        raise NodeFailure("The GPUs cannot be used: on rank 1, the fabric manager has failed.", ranks=(1,))

    monkeypatch.setattr("bakery.cluster.gpu_wait.await_usable", wait)
    outcome = registry.json("qualify", SECOND, code=3)
    assert [node["healthy"] for node in outcome["health"]] == [True, False]
    assert "the fabric manager has failed" in outcome["reasons"][0]


def failed_check(rank):
    return NodeCheck(role="efa", name="opens", status="failed", detail="no device", rank=rank, seconds=1)


@pytest.mark.parametrize(
    ("under_image", "under_stable", "verdict", "swaps"),
    [([1], [1], "untested", 1), ([1], [], "failed", 2), ([0, 1], [0, 1], "failed", 0)],
    ids=["on one node under both", "on one node under the image", "on every node"],
)
def test_a_failed_check(registry, nodes, stable_at_60, monkeypatch, under_image, under_stable, verdict, swaps):
    def run_checks(*_):
        return [failed_check(rank) for rank in (under_image if nodes.state.image == nodes.launched else under_stable)]

    monkeypatch.setattr("bakery.release.node_checks.run", run_checks)
    assert "The check 'efa: opens' failed on" in registry.json("qualify", SECOND, code=CODES[verdict])["reasons"][0]
    assert len(nodes.swaps) == swaps


def test_a_crash_with_a_fault_that_stable_also_meets_under_load_is_the_nodes(registry, nodes, stable_at_60):
    repeats_at_boot = {}

    def faults(image, swaps):
        has_run = repeats_at_boot.setdefault(swaps, nodes.repeats) < nodes.repeats
        return {1: ECC} if has_run else {}

    nodes.faults = faults
    nodes.logs = [log(crash=True)]
    outcome = registry.json("qualify", SECOND, code=3)
    assert "rank 1" in outcome["reasons"][0]
    assert "The run broke" in outcome["reasons"][-1]


@pytest.mark.parametrize(("ranks", "verdict"), [((1,), "untested"), ((0,), "failed"), ((0, 1), "failed")])
def test_a_node_that_dies_in_the_run_and_cannot_boot_stable_is_at_fault(registry, nodes, stable_at_60, ranks, verdict):
    before = nodes.repeats
    nodes.faults = lambda *_: {1: SILENT} if nodes.repeats > before else {}
    nodes.logs = [log(crash=True)]
    nodes.swap_error = NodeFailure("No answer.", ranks=ranks)
    reasons = registry.json("qualify", SECOND, code=CODES[verdict])["reasons"]
    assert "did not come up there. No answer." in " ".join(reasons)


@pytest.mark.parametrize(
    ("dies_under", "verdict"),
    [((0,), "untested"), ((0, 1), "untested"), ((0, 2), "failed")],
    ids=["once", "under stable too", "under each boot of the image"],
)
def test_a_node_that_dies_in_the_images_checks(registry, nodes, stable_at_60, monkeypatch, dies_under, verdict):
    dead_at = []

    def run_checks(*_):
        if len(nodes.swaps) not in dies_under:
            return []
        dead_at.append(len(nodes.swaps))
        raise NodeFailure("The image's checks could not run.")

    nodes.faults = lambda image, swaps: {1: SILENT} if swaps in dead_at else {}
    monkeypatch.setattr("bakery.release.node_checks.run", run_checks)
    assert "rank 1 (i-1)" in " ".join(registry.json("qualify", SECOND, code=CODES[verdict])["reasons"])


def test_nodes_that_aws_takes_away_in_the_health_checks_fail_no_image(registry, nodes):
    nodes.faults = lambda *_: {0: SILENT, 1: SILENT}
    nodes.taken_away = "a spot node was lost"
    assert registry.json("qualify", FIRST, code=3)["cause"] == "capacity"


def test_a_failure_says_that_the_swap_to_stable_was_refused(registry, nodes, stable_at_60):
    nodes.faults = lambda *_: {0: MISSING, 1: MISSING}
    nodes.swap_error = SwapRefused("No permission.")
    assert "No permission." in registry.json("qualify", SECOND, code=1)["reasons"][-1]


@pytest.mark.parametrize(("ranks", "verdict"), [((1,), "untested"), ((0, 1), "failed")])
def test_a_node_that_does_not_boot_while_its_peer_does_is_not_the_images_fault(registry, nodes, ranks, verdict):
    nodes.launch_error = NodeFailure("The first boot failed.", ranks=ranks)
    assert registry.json("qualify", FIRST, code=CODES[verdict])["verdict"] == verdict


def test_by_default_slow_nodes_are_found_out_before_the_image_is_failed(registry, nodes, stable_at_60):
    nodes.logs = [log(50)]
    nodes.stables_logs = [log(50)]
    outcome = registry.json("qualify", SECOND, "--promote")
    assert outcome["comparison"].items() >= {"kind": "paired", "ratio": 1, "against": STABLE}.items()
    assert outcome["promoted"]
    assert nodes.swaps == [STABLE, IMAGE, STABLE]
    assert outcome["measured"]["image"] == f"web-{IMAGE}"


def test_by_default_a_figure_within_the_margin_costs_no_swap(registry, nodes, stable_at_60):
    nodes.logs = [log(58), log(59), log(60)]
    comparison = registry.json("qualify", SECOND)["comparison"]
    assert comparison["kind"] == "stored"
    assert [comparison[key] for key in ("low", "ratio", "high")] == pytest.approx([58 / 60, 59 / 60, 1], abs=1e-5)
    assert nodes.swaps == []


def test_a_job_whose_first_run_after_a_boot_is_slow_is_still_judged(project, registry, nodes, monkeypatch):
    boots_with_a_run = set()

    def job(trial):
        boot = (nodes.launches, len(nodes.swaps))
        figure = 100 if boot in boots_with_a_run else 60
        boots_with_a_run.add(boot)
        return Measurement([{"size": None, "bandwidth": figure}])

    monkeypatch.setitem(SUITES, "command", replace(SUITES["command"], measure=job))
    project.recipe("web", "os: debian13\ngate: {suite: command, command: train, transport: socket, compare: paired}")
    registry.run("qualify", FIRST, "--promote")
    assert registry.json("qualify", SECOND)["comparison"]["pairs"] == [{"candidate": 100, "stable": 100}] * 3


def test_stable_itself_is_paired_without_a_swap(registry, nodes, stable_at_60):
    nodes.logs = [log(40)]
    assert registry.json("qualify", FIRST)["comparison"]["kind"] == "paired"
    assert nodes.swaps == []


def test_stable_paired_with_itself_on_slow_nodes_does_not_lower_the_bar(registry, nodes, stable_at_60):
    nodes.logs = [log(40)]
    registry.run("qualify", FIRST)
    assert registry.json("qualify", SECOND, code=1)["comparison"]["stable_value"] == 60


@pytest.mark.parametrize(("error", "code"), [(SwapRefused("No permission."), 1), (NodeFailure("No boot."), 3)])
def test_a_low_figure_is_not_believed_from_nodes_that_cannot_boot_stable(registry, nodes, stable_at_60, error, code):
    nodes.logs = [log(40)]
    nodes.swap_error = error
    assert error.message in " ".join(registry.json("qualify", SECOND, code=code)["reasons"])


@pytest.mark.parametrize("error", [SwapRefused("No permission."), NodeFailure("It does not boot.")])
def test_a_swap_that_cannot_be_made_is_named_and_the_stored_figure_decides(registry, nodes, stable_at_60, error):
    nodes.swap_error = error
    outcome = registry.json("qualify", SECOND, *PAIRED)
    assert outcome["comparison"]["kind"] == "stored"
    assert error.message in outcome["warnings"][0]


@pytest.mark.parametrize("trouble", ["a low figure", "a fault on every node"])
@pytest.mark.parametrize("error", [SwapRefused.because_of(Outage("AWS is down.")), Outage("AWS is down.")])
def test_an_outage_in_the_swap_to_stable_fails_no_image(registry, nodes, stable_at_60, trouble, error):
    if trouble == "a low figure":
        nodes.logs = [log(40)]
    else:
        nodes.faults = lambda *_: {0: MISSING, 1: MISSING}
    nodes.swap_error = error
    printed = registry.run("qualify", SECOND, code=3 if isinstance(error, SwapRefused) else 1)
    assert "AWS is down." in printed.out + printed.err
    assert not any(verdict["verdict"] == "failed" for verdict in registry.json("show", SECOND)["verdicts"])


def test_a_stable_that_cannot_be_measured_does_not_cost_the_verdict(registry, nodes, stable_at_60, monkeypatch):
    @contextmanager
    def capped(cluster, rate):
        if cluster.found.image != nodes.launched:
            raise BakeryError("rank 0 has traffic control already.")
        yield

    monkeypatch.setattr("bakery.bench.caps.capped", capped)
    assert "has traffic control already" in registry.json("qualify", SECOND, *PAIRED)["warnings"][0]


def test_a_stable_that_is_gone_is_named(registry, nodes, stable_at_60):
    registry.DeregisterImage("us-east-1", stable_at_60)
    outcome = registry.json("qualify", SECOND, *PAIRED)
    assert outcome["comparison"]["kind"] == "stored"
    assert f"There is no web:{STABLE}" in outcome["warnings"][0]


def test_the_results_log_holds_the_turns_of_both_images(registry, nodes, stable_at_60):
    key = f"images/web/{IMAGE}/results/{registry.json('qualify', SECOND, *PAIRED)['result']}.log"
    nodes_output = registry.GetObject("us-east-1", key)["Body"].read().decode()
    assert nodes_output.count(f"a turn of web-{STABLE}") == 3
    assert nodes_output.count(f"a turn of web-{IMAGE}") == 2


@pytest.mark.parametrize(
    ("own", "minutes_left", "options", "extensions"),
    [
        (True, 90, {}, []),
        (True, 50, {}, ["3600s"]),
        (False, 50, {}, []),
        (True, 90, {"suite": "command", "command": "true", "timeout": "3h"}, ["14400s"]),
    ],
)
def test_only_the_gates_own_nodes_get_the_time_for_a_turn(registry, nodes, own, minutes_left, options, extensions):
    image = resolve.resolve(registry.cloud, FIRST)
    cluster = nodes.cluster_of(registry.cloud, image.name, image.ami_id)
    cluster.found.expires = times.iso(times.now() + timedelta(minutes=minutes_left))
    asked = []
    cluster.extend = asked.append
    Turns(cluster, Gate(**options), own).put(image)
    assert asked == extensions
