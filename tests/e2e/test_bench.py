import json

import pytest

from tests.nccl_logs import log
from tests.proxy import Proxy
from tests.replay import replay

TRACKED = {"WANDB_MODE": ""}
QUALIFY = ("qualify", "mpi", "--cluster", "bench", "--set", "gate.floor=26")
GATED = "base: {recipe: mpi}\ngate: {suite: iperf3, bandwidth: 20mbit, seconds: 2, repeats: 1, max_regression: 0.25}"
THROTTLE = """
mkdir -p /var/lib/cloud/scripts/per-boot && cd /var/lib/cloud/scripts/per-boot
printf '#!/bin/sh\\ntc qdisc add dev eth0 root tbf rate 4mbit latency 400ms burst 16kb\\n' >throttle
chmod +x throttle
"""


@pytest.fixture(scope="module")
def nodes(lab):
    lab.run("cluster", "up", "bench", "--image", "mpi", "--nodes", "2", "--instance-type", "p4d.24xlarge")
    yield lambda *command, **how: lab.run("cluster", "exec", "bench", *command, **how).stdout
    lab.run("cluster", "down", "bench", "--yes")


def test_iperf3_measures_a_cap_and_removes_it(lab, nodes):
    result = lab.json(
        "bench", "run", "iperf3", "--cluster", "bench", "--bandwidth", "200mbit", "--seconds", "3", "--repeats", "1"
    )
    # A busy machine may stay below the cap; without one the figure is many Gbit/s.
    assert 0 < result["value"] < 0.23 and result["local"]
    assert "tbf" not in nodes("--", "/usr/sbin/tc qdisc")
    s3 = lab.client("s3")
    key = f"images/mpi/{result['image'][4:]}/results/{result['id']}.log"
    report = json.load(s3.get_object(Bucket="bakery-123456789012-us-east-1", Key=key)["Body"])
    assert result["value"] == pytest.approx(report["end"]["sum_received"]["bits_per_second"] / 1e9)


@pytest.mark.parametrize("suite", ["mpi", "fabric"])
def test_latency_and_bandwidth_are_real(lab, nodes, suite):
    result = lab.json("bench", "run", suite, "--cluster", "bench", "--min-size", "256", "--size", "64K")
    small, large = result["points"][0], result["points"][-1]
    assert small["size"] == 256
    assert large["size"] == 65536
    assert result["value"] == large["bandwidth"]
    assert small["bandwidth"] > 0 and large["bandwidth"] > 0 and small["latency_us"] > 0


@pytest.mark.parametrize(
    ("logs", "verdict", "words"),
    [
        ([log(50), log(10), log(60)], "passed", "The median of 3 is 50 GB/s at 1G, above the floor"),
        # Each runs the image's checks again, and unit tests make the same decisions.
        pytest.param([log(provider="tcp")] * 3, "failed", "did not use EFA, but tcp", marks=pytest.mark.slow),
        pytest.param([log(wrong=2)], "failed", "values were wrong", marks=pytest.mark.slow),
        pytest.param([log(), log(crash=True)], "failed", "crashed", marks=pytest.mark.slow),
        pytest.param([log(ranks=8)], "failed", "Only 8 of 16 ranks", marks=pytest.mark.slow),
    ],
)
def test_the_nccl_gate_on_logs(lab, nodes, logs, verdict, words):
    with replay(lab, "bench", *logs):
        outcome = lab.json(*QUALIFY, code=int(verdict == "failed"))
    assert outcome["verdict"] == verdict
    assert words in " ".join(outcome["reasons"])
    assert not outcome["proves_efa"]


def test_one_run_over_tcp_fails_the_gate_and_bars_the_image_from_stable(lab, nodes):
    with replay(lab, "bench", log(), log(network="Socket"), log()):
        outcome = lab.json(*QUALIFY, code=1)
    assert "over TCP sockets" in " ".join(outcome["reasons"])
    assert "failed its gate" in lab.run("promote", "mpi", "stable", code=1).stderr


def test_nccl_results_keep_the_old_wandb_keys_and_draw_a_curve(lab, nodes):
    with replay(lab, "bench", log()):
        assert "1G │████" in lab.run("bench", "run", "nccl", "--cluster", "bench", env=TRACKED).stdout
    run = lab.last_wandb_run()
    assert run.summary.items() >= {"busbw_1G": 60, "algbw_1G": 30, "busbw_1M": 6, "avg_bw": 33}.items()
    assert run.config.items() >= {"instance_type": "p4d.24xlarge", "num_gpus": 16, "region": "us-east-1"}.items()
    assert run.config["ami_id"] == lab.json("resolve", "mpi")["ami_id"]
    assert run.config["zone"]


@pytest.mark.slow
def test_a_slower_image_is_refused_with_the_diff_and_stable_stays(lab):
    before = lab.leftovers()
    lab.recipe("gated", GATED)
    good = lab.build("gated")
    with Proxy(lab) as proxy:
        outcome = lab.json("qualify", "gated", "--promote", env=proxy.env)
    before_teardown = proxy.calls[: [call.action for call in proxy.calls].index("TerminateInstances")]
    stored = [call.path.rpartition("/")[2] for call in before_teardown if call.action == "PutObject"]
    assert {f"{outcome['result']}.json", "verdicts.json"} <= set(stored)
    assert "PutParameter" in [call.action for call in before_teardown]  # the promotion
    assert outcome["promoted"] and "on the local cloud, and no proof of EFA" in outcome["reasons"][-1]

    lab.recipe("gated", GATED, shell=THROTTLE)
    lab.build("gated")
    output = lab.run("qualify", "gated", "--promote", code=1, env=TRACKED).stdout
    assert "a regression beyond" in output and "+ your role gated" in output
    assert "failed its gate" in lab.last_wandb_run().of("alert")[0]["title"]
    assert lab.json("resolve", "gated:stable")["ami_id"] == good["ami_id"]

    with Proxy(
        lab, lambda call: call.error("InsufficientInstanceCapacity") if call.action == "RunInstances" else None
    ) as full:
        untested = lab.run("qualify", good["name"], "--json", "--zone", "us-east-1a", code=3, env=full.env)
    assert json.loads(untested.stdout)["verdict"] == "untested"
    lab.run("promote", good["name"], "stable")  # its pass still stands
    assert lab.leftovers() == before


def test_an_nccl_gate_is_untested_on_the_local_cloud_and_a_recipe_without_one_is_refused(lab):
    assert lab.json("qualify", "mpi", "--set", "gate.suite=nccl", code=3)["verdict"] == "untested"
    assert "has no gate" in lab.run("qualify", "mpi", code=2).stderr


@pytest.mark.slow
def test_torch_all_reduce_runs_for_real(lab, frameworks):
    result = lab.json("bench", "run", "torch", "--image", "frameworks", "--size", "1M")
    assert result["transport"] == "gloo" and result["value"] > 0 and len(result["points"]) == 6
