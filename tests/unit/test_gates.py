"""Several gates, and a gate's command: in the recipe, through `qualify`, and in what may become `stable`."""

from pathlib import Path

import pytest

import bakery
from bakery.bench import user_command
from bakery.cli import bench as bench_command
from bakery.cluster.health import NodeReport
from bakery.core.errors import BadInput, NoCapacity
from bakery.recipe.gate import Gate
from bakery.recipe.load import load
from bakery.registry import stable_policy
from bakery.registry.stable_policy import Candidate
from bakery.registry.verdicts import Verdict
from bakery.release import node_faults
from bakery.remote.fleet import Outcome
from tests.nccl_logs import log
from tests.unit import documents
from tests.unit.fake_registry import version
from tests.unit.test_qualify import FIRST, GATE, SECOND, nodes, stored_verdicts

__all__ = ["nodes"]

GATHER = GATE | {"collective": "all_gather"}
MINE = {"suite": "command", "command": "./train.sh --fast", "transport": "socket", "instance_type": "p4d.24xlarge"}


def gates_are(project, **gates):
    project.recipe("web", f"os: debian13\ngate: {GATE}\ngates: {gates}")


def verdicts_by_gate(outcome):
    return {name: gate["verdict"] for name, gate in outcome["gates"].items()}


def forget_the_recipe():
    Path("recipes/web.yaml").unlink()


@pytest.fixture
def two(project, nodes):
    gates_are(project, gather=GATHER)


@pytest.fixture
def jobs(project, nodes, monkeypatch):
    """The script of each command that was run. It prints itself."""
    scripts = []

    def run(cluster, command, *_):
        scripts.append(command.files["./train.sh"])
        return Outcome(cluster.nodes[0], 0, scripts[-1])

    monkeypatch.setattr(user_command, "run", run)
    project.write("recipes/train.sh", "echo 5\n")
    project.recipe("web", f"os: debian13\ngates: {{mine: {MINE}}}")
    return scripts


def test_gates_are_merged_and_dropped_by_extends_and_set(project):
    project.write("recipes/common/gates.yaml", "gates: {a: {floor: 1}, b: {}, job: {suite: command, command: ./x.sh}}")
    project.write("recipes/common/x.sh", "true")
    project.recipe("web", "extends: common/gates\nos: debian13\ngates: {a: {nodes: 4}, b: null}")
    gates = load("web", ["gates.job.floor=7"]).written.all_gates
    assert list(gates) == ["a", "job"]
    assert (gates["a"].floor, gates["a"].nodes, gates["job"].floor, gates["job"].repeats) == (1, 4, 7, 1)
    assert gates["job"].command.files == {"./x.sh": "true\n"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("gates: {a: {suite: ncl}}", "web.yaml:2: gates.a.suite: there is no suite 'ncl'"),
        ("gates: {a.b: {}}", "is not a name"),
        ("gates: {suite: nccl}", "gates.suite: expected a map"),
        ("gate: {}\ngates: {default: {}}", "gates.default needs another"),
        ("gate: {suite: command}", "needs a `command`"),
        ("gate: {command: 'true'}", "are for `suite: command`"),
        ("gate: {suite: command, command: [a, b]}", "expected one text"),
        ("gates: {a: {suite: command, command: ./trian.sh -v}}", "web.yaml:2: there is no file ./trian.sh"),
    ],
)
def test_a_wrong_gate_is_refused_with_its_place(project, keys, words):
    project.recipe("web", f"os: debian13\n{keys}")
    with pytest.raises(BadInput) as error:
        load("web")
    assert words in error.value.message


def test_a_command_may_name_what_the_recipe_puts_into_the_home_folder(project):
    project.write("recipes/files/job.sh", "true")
    project.recipe("web", "os: debian13\nfiles: {files/job.sh: ~/}\ngate: {suite: command, command: ./job.sh}")
    assert load("web").written.gate.command.files == {}


def test_a_recipe_without_newer_keys_has_none_in_its_manifest(project):
    project.recipe("web", "os: debian13\ngate: {suite: iperf3}")
    resolved = load("web").without_secrets()
    assert "gates" not in resolved
    assert resolved["gate"].keys() == {
        "suite",
        "nodes",
        "repeats",
        "collective",
        "streams",
        "seconds",
        "max_regression",
    }


def test_a_gate_is_not_masked_for_its_name(project):
    project.recipe("web", "os: debian13\ngates: {tokens: {floor: 5}}")
    assert load("web").without_secrets()["gates"]["tokens"]["floor"] == 5


def test_a_verdict_of_the_first_release_counts_however_the_gate_compares():
    verdict = Verdict(**documents.verdict())
    assert stable_policy.verdict_of(Gate(compare="paired", max_pairs=20), [verdict]) == verdict
    assert stable_policy.verdict_of(Gate(max_regression=0.01), [verdict]) is None


def test_all_gates_run_and_the_last_ones_nodes_outlast_the_promotion(registry, nodes, two):
    outcome = registry.json("qualify", FIRST, "--promote")
    assert verdicts_by_gate(outcome) == {"default": "passed", "gather": "passed"}
    assert (outcome["verdict"], outcome["cost"], nodes.launches) == ("passed", 5, 2)
    assert nodes.at_teardown.stable == outcome["ami_id"]
    assert "gather: passed at" in registry.run("show", FIRST).out


def test_one_failure_fails_them_all_although_a_pass_is_newer(registry, nodes, two):
    nodes.logs = [log(10), log(10), log(10), log()]
    outcome = registry.json("qualify", FIRST, "--promote", code=1)
    assert verdicts_by_gate(outcome) == {"default": "failed", "gather": "passed"}
    assert (outcome["value"], outcome["proves_efa"]) == (10, False)
    assert outcome["reasons"][0].startswith("default: The median of 3 is 10 GB/s")
    assert "failed its gate default" in registry.run("promote", FIRST, "stable", code=1).err


def test_if_needed_pays_for_no_gate_after_a_failure(registry, nodes, two):
    nodes.logs = [log(10)]
    for _ in range(2):
        printed = registry.run("qualify", FIRST, "--if-needed", code=1).out
        assert "gate gather: untested\n  It was not run, since the gate default has failed." in printed
    assert nodes.launches == 1


def test_stable_waits_for_the_gates_that_were_left_out(registry, nodes, two):
    assert "also needs a pass of default" in registry.json("qualify", FIRST, "--gate", "gather", "--promote")["yielded"]
    assert "has not passed its gate default" in registry.run("promote", FIRST, "stable", code=1).err
    nodes.launch_error = NoCapacity("There is none.")
    outcome = registry.json("qualify", FIRST, "--if-needed", "--promote", code=3)
    assert verdicts_by_gate(outcome) == {"default": "untested", "gather": "passed"}
    nodes.launch_error = None
    assert registry.json("qualify", FIRST, "--if-needed", "--promote")["promoted"]
    assert nodes.launches == 2


def test_a_gate_that_set_drops_is_still_needed(registry, two):
    assert not registry.json("qualify", FIRST, "--set", "gates.gather=null", "--promote")["promoted"]


def test_set_changes_only_the_verdict_of_the_gate_that_it_names(registry, two):
    registry.run("qualify", FIRST, "--set", "gates.gather.floor=1", "--promote")
    assert [verdict["overridden"] for verdict in stored_verdicts(registry)] == [False, True]
    assert registry.stored("recipes/web/ledger.json")["channels"]["stable"][-1]["forced"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--gate", "gathr"], "Did you mean"), (["--set", "gates.net={suite: iperf3, nodes: 1}"], "needs 2 nodes")],
)
def test_what_would_stop_one_gate_is_refused_before_any_is_paid_for(registry, nodes, two, flags, words):
    assert words in registry.run("qualify", FIRST, *flags, code=2).err
    assert nodes.launches == 0


@pytest.mark.parametrize("known_from", ["the manifest", "a verdict", "the manifest, after a run of release 0.1.0"])
def test_a_folder_without_the_recipe_is_held_to_all_gates(project, registry, two, known_from):
    image = FIRST
    if known_from != "a verdict":
        resolved = documents.manifest()["resolved_recipe"] | {"gate": GATE, "gates": {"gather": GATHER}}
        image = registry.add(3, manifest={"resolved_recipe": resolved})
    if "0.1.0" in known_from:
        registry.store(f"images/web/{version(3)}/verdicts.json", {"verdicts": [documents.verdict(gate=GATE)]})
    if known_from == "a verdict":
        registry.run("qualify", image, "--gate", "default")
    forget_the_recipe()
    assert "has not passed its gate gather" in registry.run("promote", image, "stable", code=1).err
    registry.run("qualify", image, "--gate", "gather", "--set", "gates.gather.floor=100", code=1)
    assert registry.json("qualify", image, "--if-needed", "--promote")["promoted"]


def test_a_rollback_passes_over_a_failure_of_any_gate_even_of_an_earlier_form():
    def verdict(status, name, gate):
        return Verdict(**documents.verdict(status, gate=gate, gate_name=name))

    failure = verdict("failed", "gather", GATHER)
    verdicts = [failure, verdict("passed", "reduce", GATE)]
    for gather in (GATHER, GATHER | {"floor": 1}):
        candidate = Candidate("web", version(1), verdicts, {"reduce": Gate(**GATE), "gather": Gate(**gather)})
        assert stable_policy.open_failure(candidate) == failure
        assert not stable_policy.is_taken_under_every_gate(candidate)


def test_a_failure_gives_the_command_that_bisects_from_an_older_stable(project, registry, nodes):
    registry.run("qualify", FIRST, "--promote")
    nodes.logs = [log(10)]
    assert registry.json("qualify", SECOND, code=1)["bisect"] == f"bakery bisect {FIRST} {SECOND}"
    assert registry.json("qualify", FIRST, code=1)["bisect"] is None
    gates_are(project, gather=GATHER)
    printed = registry.run("qualify", SECOND, "--gate", "gather", code=1).out
    assert f"bakery bisect {FIRST} {SECOND} --gate gather\n" in printed
    changed = registry.json("qualify", SECOND, "--gate", "gather", "--set", "gates.gather.floor=20", code=1)
    assert changed["bisect"].endswith("--gate gather --set gates.gather.floor=20")


def test_a_cluster_that_does_not_fit_every_gate_is_refused_before_any_runs(project, registry, nodes, monkeypatch):
    gates_are(project, p5=GATE | {"instance_type": "p5.48xlarge"})
    cluster = nodes.cluster_of(registry.cloud, f"web-{version(1)}", "ami-00000001")
    monkeypatch.setattr(bench_command.clusters, "find", lambda name: cluster)
    error = registry.run("qualify", FIRST, "--cluster", "mine", code=2).err
    assert "The gate p5 is for 2 nodes of p5.48xlarge" in error
    assert "--gate" in error
    assert nodes.repeats == 0


def test_a_gate_that_loses_its_nodes_part_way_has_their_cost(registry, jobs, monkeypatch):
    def run(*_):
        raise NoCapacity("A spot node was lost.")

    monkeypatch.setattr(user_command, "run", run)
    outcome = registry.json("qualify", FIRST, code=3)
    assert (outcome["cause"], outcome["cost"]) == ("capacity", 2.5)


def test_the_text_has_the_pairs_and_says_once_what_all_nodes_share(registry, nodes, monkeypatch):
    registry.run("qualify", FIRST, "--promote")
    reports = [NodeReport(rank, f"i-{rank}", (), ("Its log is closed.",)) for rank in (0, 1)]
    monkeypatch.setattr(node_faults, "examine_health", lambda *_: reports)
    printed = registry.run("qualify", SECOND, "--set", "gate.compare=paired").out
    assert "Healthy nodes: 2 of 2\n  every node: Its log is closed.\n" in printed
    assert "this image/stable: 60/60, 60/60, 60/60\n" in printed


def test_python_gets_the_outcome_and_each_gates_own(project, registry, nodes, monkeypatch):
    monkeypatch.setattr(bakery.api, "connect", lambda settings: registry.cloud)
    gates_are(project, high=GATE | {"floor": 100})
    result = bakery.qualify(FIRST)
    assert not result
    assert {name: gate.verdict for name, gate in result.gates.items()} == {"default": "passed", "high": "failed"}
    assert result.cause == "image"
    assert bakery.qualify(FIRST, gate="default", if_needed=True)


def test_a_large_floor_is_written_out_and_python_gets_its_comparison(project, registry, jobs, monkeypatch):
    monkeypatch.setattr(bakery.api, "connect", lambda settings: registry.cloud)
    project.write("recipes/train.sh", "1234567")
    registry.run("qualify", FIRST, "--promote")
    result = bakery.qualify(SECOND, set="gates.mine.floor=1200000")
    assert result.reasons[0] == "The median of 1 is 1,234,567, above the floor of 1,200,000."
    assert (result.comparison.kind, result.comparison.ratio) == ("stored", 1)


@pytest.mark.parametrize("last_line", ["done", "0 errors"])
def test_a_clean_exit_is_enough_unless_a_figure_is_expected(project, registry, jobs, last_line):
    project.write("recipes/train.sh", last_line)
    assert "With no floor, that is enough" in registry.run("qualify", FIRST).out
    assert "has a floor of 1" in registry.run("qualify", FIRST, "--set", "gates.mine.floor=1", code=1).out


def test_a_job_that_loses_the_figure_that_it_has_on_stable_fails(registry, jobs, monkeypatch):
    registry.run("qualify", FIRST, "--promote")
    monkeypatch.setattr(user_command, "run", lambda cluster, *_: Outcome(cluster.nodes[0], 0, "done"))
    assert f"On stable {version(1)} it gave 5" in registry.run("qualify", SECOND, code=1).out


@pytest.mark.parametrize(("on_stable", "on_the_image", "code"), [("5", "0", 1), ("5", "done", 1), ("done", "done", 0)])
def test_a_new_paired_job_without_a_figure_is_tried_on_stable(
    project, registry, nodes, jobs, monkeypatch, on_stable, on_the_image, code
):
    def run(cluster, *_):
        return Outcome(cluster.nodes[0], 0, on_stable if nodes.state.image.endswith(version(1)) else on_the_image)

    monkeypatch.setattr(user_command, "run", run)
    registry.run("promote", FIRST, "stable", "--force", "--reason", "From before this gate.")
    registry.run("qualify", SECOND, "--set", "gates.mine.compare=paired", code=code)
    assert nodes.swaps == [version(1)]


def test_a_paired_job_that_has_no_figure_on_stable_costs_no_swap(project, registry, nodes, jobs):
    project.write("recipes/train.sh", "done")
    registry.run("qualify", FIRST, "--promote")
    registry.run("qualify", SECOND, "--set", "gates.mine.compare=paired")
    assert nodes.swaps == []


def test_an_edited_script_is_another_gate(project, registry, jobs):
    assert registry.json("qualify", FIRST)["value"] == 5
    project.write("recipes/train.sh", "echo 6\n")
    assert "of its script was another" in registry.run("promote", FIRST, "stable", code=1).err
    assert registry.json("qualify", FIRST, "--if-needed")["value"] == 6


def test_a_folder_without_the_recipe_runs_the_recipes_script_and_not_its_own(project, registry, jobs):
    registry.run("qualify", FIRST)
    forget_the_recipe()
    project.write("train.sh", "echo 1\n")
    assert registry.json("qualify", FIRST, "--promote")["promoted"]
    assert jobs == ["echo 5\n", "echo 5\n"]


def test_a_secret_in_a_command_of_set_is_not_stored(project, registry, jobs):
    project.write("train.sh", "echo 5\n")
    printed = registry.run("qualify", FIRST, "--set", "gates.mine.command=./train.sh --password hunter")
    assert "hunter" not in printed.out + printed.err
    assert not any(b"hunter" in body for body in registry.scripted.objects.values())


def test_a_script_with_a_secret_is_not_stored_and_its_pass_still_counts(project, registry, nodes, jobs):
    project.write("recipes/train.sh", "docker login -p hunter2\necho 5\n")
    registry.run("qualify", FIRST)
    assert not any(b"hunter2" in body for body in registry.scripted.objects.values())
    forget_the_recipe()
    assert "Run this in the project" in registry.run("qualify", FIRST, code=2).err
    assert registry.json("qualify", FIRST, "--if-needed", "--promote")["promoted"]
