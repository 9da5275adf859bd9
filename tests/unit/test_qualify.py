"""`qualify` and `bench run` from their command lines to the record, on nodes that answer with nccl-tests' logs."""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from bakery.bench import run
from bakery.bench.trial import Trial
from bakery.cluster.cluster import Cluster
from bakery.cluster.health import NodeReport, efa
from bakery.core.errors import NoCapacity
from bakery.recipe.gate import Gate
from bakery.registry import resolve
from bakery.registry.verdicts import NodeCheck
from bakery.release import examination, gate_run
from bakery.remote.fleet import NodeFailure
from tests.nccl_logs import log
from tests.unit import documents
from tests.unit.fake_registry import version

GATE = {"suite": "nccl", "instance_type": "p4d.24xlarge", "repeats": 3, "floor": 26}
FIRST = f"web:{version(1)}"
SECOND = f"web:{version(2)}"


@dataclass(frozen=True)
class Node:
    private: str
    rank: int
    instance_type: str = "p4d.24xlarge"
    slots: int = 8
    gpus: int = 8


class Nodes:
    """Stands in for the gate's cluster. Each repeat prints the next of `logs`, and the last one stays."""

    def __init__(self, registry):
        self.registry = registry
        self.logs = [log()]
        self.checks = []
        self.stables_logs = [log()]  # what any other image than the launched one prints
        self.faults = lambda image, boot: {}  # a Finding for each rank that has one
        self.swaps = []
        self.swap_error = None
        self.launch_error = None
        self.taken_away = None
        self.launches = 0
        self.at_warm_rate = []  # of each launch and swap
        self.repeats = 0
        self.efa_bytes_a_repeat = 10**10
        self.at_teardown = None

    @contextmanager
    def up(self, cloud, spec):
        if self.launch_error:
            raise self.launch_error
        self.launches += 1
        self.at_warm_rate.append(spec.at_warm_rate)
        image = resolve.resolve(cloud, spec.image)
        yield self.cluster_of(cloud, image.name, image.ami_id)
        keys = set(self.registry.scripted.objects)
        self.at_teardown = SimpleNamespace(keys=keys, stable=self.registry.pointer("stable"))

    def cluster_of(self, cloud, image, ami_id, instance_type="p4d.24xlarge"):
        nodes = [Node("10.0.0.1", 0, instance_type), Node("10.0.0.2", 1, instance_type)]
        self.launched = image
        self.state = SimpleNamespace(lease="lease", image=image, ami_id=ami_id, zone="us-east-1a", expires=None)
        self.state.is_half_swapped = False
        self.cluster = SimpleNamespace(
            name="mine",
            cloud=cloud,
            found=self.state,
            nodes=nodes,
            hostfile="hosts",
            fleet=None,
            select=lambda: nodes,
            cost=lambda: 2.5,
            swap=self.swap,
            taken_away=lambda: self.taken_away,
            borrowed=nullcontext,
        )
        return self.cluster

    def swap(self, image, at_warm_rate=False, **_):
        if self.swap_error:
            raise self.swap_error
        self.swaps.append(image.version)
        self.at_warm_rate.append(at_warm_rate)
        self.state.image = image.name
        self.state.ami_id = image.ami_id

    def health(self, cluster, *_):
        faults = self.faults(self.state.image, len(self.swaps))
        findings = [(faults[node.rank],) if node.rank in faults else () for node in cluster.nodes]
        return [NodeReport(rank, f"i-{rank}", found) for rank, found in enumerate(findings)]

    def read_efa(self, fleet, nodes):
        device = efa.Device({}, {"tx_bytes": self.repeats * self.efa_bytes_a_repeat})
        return {node: {"rdmap16s27": device} for node in nodes}

    def run(self, commands, env=None):
        self.repeats += 1
        logs = self.logs if self.state.image == self.launched else self.stables_logs
        text = logs.pop(0) if len(logs) > 1 else logs[0]
        return [SimpleNamespace(stdout=text, stderr="", ok=True, exit_code=0)]


@pytest.fixture
def nodes(project, registry, monkeypatch):
    """Two images of `web`, whose recipe has a gate."""
    fake = Nodes(registry)
    project.recipe("web", f"os: debian13\ngate: {GATE}")
    registry.add(1)
    registry.add(2, manifest={"components": {"hello": {"version": "2"}}})
    monkeypatch.setattr(Cluster, "up", fake.up)
    monkeypatch.setattr(Trial, "run", fake.run)
    monkeypatch.setattr(efa, "read", fake.read_efa)
    monkeypatch.setattr(examination, "_efa_devices_per_node", lambda cluster: 4)
    monkeypatch.setattr(gate_run.stored, "for_gate", lambda *_: None)
    monkeypatch.setattr(examination.node_checks, "run", lambda *_: fake.checks)
    monkeypatch.setattr("bakery.cluster.gpu_wait.await_usable", lambda *_: None)
    monkeypatch.setattr("bakery.bench.health.examine", fake.health)
    monkeypatch.setattr("bakery.cluster.health.probe", fake.health)
    return fake


@pytest.fixture
def stable_at_60(registry, nodes):
    """The id of the first image, which passed with 60 GB/s and is stable."""
    return registry.json("qualify", FIRST, "--promote")["ami_id"]


def stored_verdicts(registry, number=1):
    return registry.stored(f"images/web/{version(number)}/verdicts.json")["verdicts"]


def result_keys(registry, number=1):
    prefix = f"images/web/{version(number)}/results/"
    return [key for key in registry.scripted.objects if key.startswith(prefix) and key.endswith(".json")]


def test_a_gates_launch_and_swaps_have_ebs_fill_the_disks(registry, nodes, stable_at_60):
    nodes.at_warm_rate.clear()
    registry.run("qualify", SECOND, "--set", "gate.compare=paired")
    assert nodes.swaps and nodes.at_warm_rate == [True] * (1 + len(nodes.swaps))


def test_the_median_of_the_repeats_is_judged(registry, nodes):
    nodes.logs = [log(50), log(10), log(60)]
    outcome = registry.json("qualify", FIRST)
    assert outcome["reasons"][0] == "The median of 3 is 50 GB/s at 1G, above the floor of 26."
    assert outcome["proves_efa"]


def test_the_verdict_and_the_result_are_stored_with_the_keys_of_the_first_release(registry, nodes):
    registry.run("qualify", FIRST)
    [key] = result_keys(registry)
    assert registry.stored(key).keys() == documents.result().keys()
    assert registry.stored(key)["log"].endswith(key.replace(".json", ".log"))
    assert stored_verdicts(registry)[0].keys() >= documents.verdict().keys()


def test_the_json_has_the_image_the_verdict_and_the_result(registry, nodes):
    outcome = registry.json("qualify", FIRST)
    image = registry.json("resolve", FIRST)
    assert outcome.keys() >= {*image, *documents.verdict(), "checks", "measured", "diff", "promoted", "yielded"}
    assert outcome["measured"]["id"] == outcome["result"]


def test_the_bytes_that_each_repeat_moved_over_efa_are_stored_and_none_fail_the_gate(registry, nodes):
    repeats = registry.json("qualify", FIRST)["measured"]["repeats"]
    assert [repeat["efa_bytes"] for repeat in repeats] == [[10**10, 10**10]] * 3
    nodes.efa_bytes_a_repeat = 0
    assert "the run did not use it" in registry.run("qualify", SECOND, code=1).out


def test_a_pass_moves_stable_only_if_asked(registry, nodes):
    registry.run("qualify", FIRST)
    assert registry.pointer("stable") is None
    assert f"web:stable is {version(1)}" in registry.run("qualify", FIRST, "--promote").out


def test_all_is_stored_and_promoted_before_the_nodes_are_ended(registry, nodes, stable_at_60):
    assert {*result_keys(registry), f"images/web/{version(1)}/verdicts.json"} <= nodes.at_teardown.keys
    assert nodes.at_teardown.stable == stable_at_60


@pytest.mark.parametrize(
    ("logs", "words"),
    [
        ([log(), log(network="Socket"), log()], "over TCP sockets"),
        ([log(provider="tcp")], "did not use EFA, but tcp"),
        ([log(wrong=2)], "values were wrong"),
        ([log(), log(crash=True)], "crashed"),
        ([log(ranks=8)], "Only 8 of 16 ranks"),
    ],
    ids=["sockets once", "the tcp provider", "wrong values", "a crash", "missing ranks"],
)
def test_a_bad_repeat_fails_the_gate_and_bars_the_image_from_stable(registry, nodes, logs, words):
    nodes.logs = list(logs)
    assert words in registry.run("qualify", FIRST, "--promote", code=1).out
    assert "failed its gate" in registry.run("promote", FIRST, "stable", code=1).err


def test_no_repeat_follows_one_that_crashed(registry, nodes):
    nodes.logs = [log(crash=True)]
    registry.run("qualify", FIRST, code=1)
    assert nodes.repeats == 1


def test_a_slower_image_is_refused_with_the_diff_and_stable_stays(registry, nodes, stable_at_60):
    nodes.logs = [log(50)]
    printed = registry.run("qualify", SECOND, "--promote", code=1)
    assert "a regression beyond" in printed.out
    assert "+ hello 2" in printed.out
    assert registry.pointer("stable") == stable_at_60


def test_a_stable_image_that_fails_is_not_compared_with_itself(registry, nodes, stable_at_60):
    nodes.logs = [log(20)]
    assert registry.json("qualify", FIRST, code=1)["diff"] is None


def test_a_failure_raises_an_alert_in_wandb(registry, nodes):
    nodes.logs = [log(10)]
    registry.run("qualify", FIRST, code=1)
    assert registry.runs[-1].alert[0] == f"web-{version(1)} failed its gate"


def test_a_bad_day_of_stable_does_not_lower_the_bar(registry, nodes, stable_at_60):
    slow = registry.stored(result_keys(registry)[0]) | {"id": "later", "value": 30}
    registry.store(f"images/web/{version(1)}/results/later.json", slow)
    nodes.logs = [log(40)]
    assert "against stable 20260101.1 (60 GB/s)" in registry.run("qualify", SECOND, code=1).out


def test_a_result_of_stable_under_other_conditions_is_no_baseline(registry, nodes, stable_at_60):
    nodes.logs = [log(40)]
    assert "the floor alone decides" in registry.run("qualify", SECOND, "--set", "gate.collective=all_gather").out


def test_a_damaged_result_of_stable_stops_the_gate_before_any_launch(registry, nodes, stable_at_60):
    [key] = result_keys(registry)
    registry.store(key, {"value": None})
    assert f"{key} is damaged" in registry.run("qualify", SECOND, "--promote", code=1).err
    assert nodes.launches == 1
    assert registry.pointer("stable") == stable_at_60


def test_a_damaged_result_of_a_past_stable_is_only_a_warning(registry, nodes, stable_at_60, caplog):
    registry.run("qualify", SECOND, "--promote")
    registry.store(result_keys(registry)[0], {"value": None})
    registry.run("qualify", registry.add(3))
    assert f"The past stable {version(1)} is left out" in caplog.text


def test_a_failed_check_fails_the_gate_and_nothing_is_measured(registry, nodes):
    nodes.checks = [NodeCheck(role="efa", name="opens", status="failed", detail="no device", rank=1, seconds=1)]
    assert registry.json("qualify", FIRST, code=1)["reasons"] == [
        "The check 'efa: opens' failed on rank 1: no device.",
        "There is no other stable image to try on the nodes.",
    ]
    assert nodes.repeats == 0


def test_a_node_that_does_not_boot_fails_the_gate(registry, nodes):
    nodes.launch_error = NodeFailure("rank 1 did not boot.")
    assert registry.json("qualify", FIRST, code=1)["verdict"] == "failed"


def test_a_lack_of_capacity_is_untested_and_an_earlier_pass_still_stands(registry, nodes):
    registry.run("qualify", FIRST)
    nodes.launch_error = NoCapacity("There is no p4d.24xlarge.")
    assert registry.json("qualify", FIRST, code=3)["verdict"] == "untested"
    registry.run("promote", FIRST, "stable")


def test_a_suite_that_needs_gpus_cannot_be_tested_on_the_local_cloud():
    local_cloud = SimpleNamespace(is_local=True)
    with pytest.raises(NoCapacity, match="local cloud has none"), run.own_cluster(local_cloud, None, Gate(), None):
        pass


def test_a_verdict_that_stands_is_not_paid_for_again(registry, nodes):
    registry.store(f"images/web/{version(1)}/verdicts.json", {"verdicts": [documents.verdict(gate=GATE)]})
    outcome = registry.json("qualify", FIRST, "--if-needed", "--promote")
    assert outcome["promoted"]
    assert outcome["checks"] == []
    assert nodes.launches == 0


def test_a_verdict_under_a_changed_gate_is_not_reused(registry, nodes):
    registry.run("qualify", FIRST, "--set", "gate.floor=1")
    registry.run("qualify", FIRST, "--if-needed")
    assert [verdict["overridden"] for verdict in stored_verdicts(registry)] == [True, False]


def test_a_rollback_outlasts_the_next_automatic_promotion(registry, nodes, stable_at_60):
    registry.run("qualify", SECOND, "--promote")
    registry.run("rollback", "web", "stable")
    assert not registry.json("qualify", SECOND, "--if-needed", "--promote")["promoted"]
    assert registry.pointer("stable") == stable_at_60


def test_without_its_recipe_an_image_meets_the_gate_that_it_was_baked_with(registry, nodes):
    resolved = documents.manifest()["resolved_recipe"] | {"gate": GATE | {"floor": 100, "from_a_newer_release": 1}}
    ami_id = registry.add(1, recipe="gone", manifest={"resolved_recipe": resolved})
    assert "below the floor of 100" in registry.run("qualify", ami_id, code=1).out


def test_a_recipe_without_a_gate_is_refused(project, registry, nodes):
    project.recipe("web", "os: debian13")
    assert "has no gate" in registry.run("qualify", FIRST, code=2).err


def test_bench_run_draws_the_curve_and_stores_the_result_but_no_verdict(registry, nodes):
    assert "1G │████" in registry.run("bench", "run", "nccl", "--image", FIRST).out
    assert len(result_keys(registry)) == 1
    assert registry.json("show", FIRST)["verdicts"] == []


def test_a_result_goes_to_wandb_under_the_keys_that_existing_charts_use(registry, nodes):
    registry.run("bench", "run", "nccl", "--image", FIRST)
    [logged] = registry.runs
    assert logged.summary.items() >= {"busbw_1G": 60, "algbw_1G": 30, "busbw_1M": 6, "avg_bw": 33}.items()
    assert logged.config.items() >= {"instance_type": "p4d.24xlarge", "num_gpus": 16, "artifact": FIRST}.items()
