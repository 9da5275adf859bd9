"""`bakery bisect` from its command line to the record, on the nodes and bakes of bisect_lab.py."""

import json
from itertools import product

import pytest

from bakery.aws import tags
from bakery.bake import mixes
from bakery.cluster.health import Finding
from bakery.cluster.swap import SwapRefused
from bakery.core.errors import BakeryError, NoCapacity
from bakery.registry import bisections, claims
from bakery.registry.claims import holding
from bakery.registry.record import Record
from bakery.release import examination
from bakery.release.bisect import run, trials
from bakery.release.examination import Findings
from bakery.release.judge import Judgement
from bakery.remote.fleet import NodeFailure
from tests.unit import documents
from tests.unit.bisect_lab import CHANGES, lab
from tests.unit.fake_registry import HOME, version

__all__ = ["lab"]

COMMAND = ("--command", "train")
ENDS = (f"web:{version(1)}", f"web:{version(6)}")


def answer(lab, *options, **how):
    return json.loads(lab.bisect(*(options or COMMAND), "--json", **how).out)


def names(found):
    return [change["name"] for change in found["cause"]]


def raising(error, when=lambda image: True):
    def hook(image):
        if when(image):
            raise error

    return hook


def prune(registry, number):
    [ami_id] = [ami_id for ami_id, raw in registry.amis[HOME].items() if raw["Name"] == f"web-{version(number)}"]
    return registry.amis[HOME].pop(ami_id)


def test_among_6_versions_and_4_changes_the_one_is_named_in_9_trials_on_one_cluster(lab, registry):
    assert registry.json("bisect", *ENDS, *COMMAND, "--dry-run")["usual"]["trials"] == 9
    for lab.first_bad, culprit in product(range(2, 7), CHANGES):
        lab.failing, lab.runs, lab.clusters = (culprit,), [], []
        found = answer(lab)
        assert found["first_bad"] == version(lab.first_bad)
        assert found["cause"] == [{"name": culprit, "good": "old", "bad": "new"}]
        assert len(found["steps"]) == len(lab.runs) <= 9
        assert len(lab.clusters) == 1


def test_two_changes_that_fail_only_together_are_both_named(lab):
    lab.failing = ("bd",)
    printed = lab.bisect(*COMMAND).out
    assert f"The first bad version is {version(4)}. The cause is b together with d" in printed
    assert "  b: old -> new\n  d: old -> new\n" in printed


def test_a_single_change_needs_no_bake(lab):
    lab.changes, lab.on_bake = ["a"], raising(AssertionError)
    assert names(answer(lab)) == ["a"]


def test_the_answer_goes_to_the_first_bad_versions_record_and_to_wandb(lab, registry):
    found = answer(lab)
    [stored] = bisections.read(Record(registry.cloud), "web", version(4))
    assert stored.plain() == found
    assert found["cost"] == 10 + len([step for step in found["steps"] if step["purpose"] == "mix"])
    [logged] = registry.runs
    assert (logged.summary["first_bad"], logged.summary["cause"]) == (version(4), ["c"])
    assert [row["outcome"] for row in logged.tables["steps"]] == [step["outcome"] for step in found["steps"]]


def test_the_plan_comes_first_and_aws_needs_yes(lab, registry, caplog):
    caplog.set_level("INFO", "bakery")
    assert "Pass --yes" in registry.run("bisect", *ENDS, *COMMAND, "--nodes", "2", code=2).err
    assert "2 of p5.48xlarge, $120.00 an hour" in caplog.text
    # 9 trials of 10 minutes, and 4 bakes of a dollar and half an hour.
    assert "about $424.00" in caplog.text
    assert "wait during each bake, for about $60.00" in caplog.text
    assert not lab.clusters


def test_versions_without_a_stored_buildspec_are_still_searched(lab, registry, monkeypatch, caplog):
    def between(cloud, good, bad):
        raise mixes.CannotMix(f"{good.name} has no BuildSpec.")

    monkeypatch.setattr(mixes, "between", between)
    for number in range(7, 21):
        registry.add(number, Architecture="x86_64")
    found = answer(lab, bad=20)
    assert (found["first_bad"], found["cause_kind"]) == (version(4), "unknown")
    assert found["notes"][0] == f"web-{version(3)} has no BuildSpec."
    assert "There are 11 more such warnings" in caplog.text


def test_skipped_trials_leave_a_range_and_no_guess(lab):
    lab.on_run = lambda image: 125 if image in (3, 4) else None
    found = answer(lab, code=3)
    assert (found["first_bad"], found["cause"]) == (None, [])
    assert found["suspects"] == [version(3), version(4), version(5)]


@pytest.mark.parametrize(
    ("exits", "words", "code"),
    [
        ({1: 127}, f"GOOD, web-{version(1)}, is not good on these nodes. The command failed: rank 0 exited 127", 1),
        ({6: 0}, f"BAD, web-{version(6)}, is not bad", 1),
        ({6: 125}, "cannot tell", 3),
    ],
)
def test_a_wrong_end_is_named_and_is_tried_again_next_time(lab, exits, words, code):
    lab.on_run = exits.get
    assert words in lab.bisect(*COMMAND, code=code).err
    lab.on_run = None
    assert names(answer(lab)) == ["c"]


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, NoCapacity("None is left.")])
@pytest.mark.parametrize(("hook", "image"), [("on_run", 4), ("on_bake", "c"), ("on_run", "abc")])
def test_the_same_command_goes_on_without_repeating_a_trial(lab, hook, image, trouble):
    setattr(lab, hook, raising(trouble, lambda tried: tried == image))
    lab.bisect(*COMMAND, code=getattr(trouble, "exit_code", 130))
    setattr(lab, hook, None)
    found = answer(lab)
    assert names(found) == ["c"]
    assert lab.runs == [1, 6, 3, 4, "ab", "abc", "c", "abd"]
    assert len(found["steps"]) == 8


@pytest.mark.parametrize(("options", "clusters"), [((), 1), (("--restart",), 2)])
def test_what_a_killed_run_has_left_is_used_or_removed(lab, registry, monkeypatch, options, clusters):
    lab.on_run = raising(KeyboardInterrupt, lambda image: image == "abc")
    with monkeypatch.context() as killed:
        killed.setattr(run, "_clean_up", lambda *_: None)
        registry.run("bisect", *ENDS, *COMMAND, "--yes", code=130)
    assert lab.running and lab.trial_images
    lab.on_run = None
    lab.bisect(*COMMAND, *options)
    assert len(lab.clusters) == lab.runs.count(1) == clusters


def test_another_command_is_another_bisection_as_is_an_edited_script(lab, project):
    project.write("check.sh", "exit 0")
    lab.on_run = raising(KeyboardInterrupt, lambda image: image == 3)
    lab.bisect("--command", "./check.sh", code=130)
    lab.bisect("--command", "./check.sh --quick", code=130)
    project.write("check.sh", "exit 1")
    lab.bisect("--command", "./check.sh", code=130)
    assert lab.runs == [1, 6] * 3


def test_a_second_run_at_once_is_refused_and_disturbs_nothing(lab, registry):
    def run_again(image):
        if image == "ab":
            plan = run.prepare(registry.cloud, run.Request(*ENDS, command="train"))
            with pytest.raises(BakeryError, match="already running"):
                run.run(registry.cloud, plan, lambda: None)

    lab.on_run = run_again
    assert names(answer(lab)) == ["c"]


def test_a_damaged_journal_is_named_and_restart_mends_it(lab, project):
    lab.bisect(*COMMAND, "--max-bakes", "0")
    [journal] = (project.state / "bisections").glob("*.json")
    journal.write_text('{"schema": 1, "id')
    assert "--restart" in lab.bisect(*COMMAND, code=1).err
    assert names(answer(lab, *COMMAND, "--restart")) == ["c"]


def test_more_bakes_go_on_from_a_search_that_ran_out_of_them(lab):
    found = answer(lab, *COMMAND, "--max-bakes", "0")
    assert (found["first_bad"], found["cause_kind"], names(found)) == (version(4), "among", CHANGES)
    assert names(answer(lab)) == ["c"]
    assert lab.runs.count(6) == 1


def test_where_swaps_are_refused_each_trial_gets_new_nodes_and_that_is_said(lab, caplog):
    lab.on_swap = raising(SwapRefused("No permission."))
    found = answer(lab)
    assert names(found) == ["c"]
    assert len(lab.clusters) == len(found["steps"]) <= 10
    assert "new nodes are launched. No permission." in caplog.text


@pytest.mark.parametrize("can_swap", [True, False])
def test_an_image_that_does_not_come_up_is_bad(lab, can_swap):
    lab.on_launch = raising(BakeryError("No node answers."), lab.is_bad)
    lab.on_swap = raising(NodeFailure("No node answers."), lab.is_bad) if can_swap else raising(SwapRefused("No."))
    found = answer(lab)
    assert (found["first_bad"], names(found)) == (version(4), ["c"])
    assert found["steps"][1]["detail"] == "It did not come up. No node answers."


def test_an_image_that_somebody_removes_meanwhile_is_not_called_bad(lab, registry):
    def remove_it(image):
        if image == 3:
            prune(registry, 3)
            raise BakeryError("It has just been removed.")

    lab.on_swap, lab.on_launch = raising(SwapRefused("No.")), remove_it
    assert "just been removed" in lab.bisect(*COMMAND, code=1).err
    assert answer(lab)["first_bad"] == version(4)


def test_a_mix_that_fails_to_bake_is_skipped(lab):
    lab.on_bake = raising(mixes.MixFailed("bake", "A task failed."), lambda mix: mix == "ab")
    found = answer(lab)
    assert names(found) == ["c"]
    assert [step["changes"] for step in found["steps"] if step["outcome"] == "skip"] == [["a", "b"]]


@pytest.mark.parametrize("sound_runs", range(2, 8))
def test_nodes_that_fall_sick_get_no_version_or_change_blamed(lab, registry, sound_runs):
    lab.on_run = lambda image: 1 if len(lab.clusters) == 1 and len(lab.runs) >= sound_runs else None
    assert "The nodes are at fault" in lab.bisect(*COMMAND, code=3).err
    assert not [key for key in registry.scripted.objects if "bisections" in key]
    found = answer(lab)
    assert (found["first_bad"], names(found)) == (version(4), ["c"])


@pytest.mark.parametrize(("changes", "sound_runs"), [(["c"], 2), (["c"], 3), (CHANGES, 2), (CHANGES, 4)])
def test_nodes_that_fall_sick_just_before_an_interruption_get_nothing_blamed(lab, sound_runs, changes):
    def fail_once_and_then_interrupt(image):
        if len(lab.runs) > sound_runs:
            raise KeyboardInterrupt
        return 1 if len(lab.runs) == sound_runs else None

    lab.changes, lab.on_run = changes, fail_once_and_then_interrupt
    lab.bisect(*COMMAND, code=130)
    lab.on_run = None
    found = answer(lab)
    assert (found["first_bad"], found["cause_kind"], names(found)) == (version(4), "single", ["c"])


def test_nodes_on_which_nothing_comes_up_any_more_are_replaced(lab):
    lab.on_swap = raising(NodeFailure("No node answers."), lambda image: len(lab.clusters) == 1 and len(lab.runs) > 1)
    assert answer(lab)["first_bad"] == version(4)


def test_one_sick_cluster_among_many_does_not_decide_where_swaps_are_refused(lab):
    lab.changes, lab.first_bad, lab.on_swap = ["a"], 6, raising(SwapRefused("No."))
    lab.on_run = lambda image: 1 if len(lab.clusters) == 3 else None
    found = answer(lab)
    assert found["first_bad"] == version(6)
    assert [step["version"] for step in found["steps"] if step["discarded"]] == [version(3)]


def test_a_failure_with_a_fault_of_the_hardware_has_to_happen_twice(lab):
    lab.on_run = lambda image: 1 if len(lab.runs) == 2 else None
    lab.findings = lambda image: [Finding("xid-79", "A GPU fell off the bus.", True)] if len(lab.runs) == 3 else []
    assert answer(lab)["first_bad"] == version(4)
    assert lab.runs[:4] == [1, 6, 3, 3]


def test_a_sick_node_is_named_before_the_search(lab):
    lab.findings = lambda image: [Finding("xid-79", "A GPU fell off the bus.", True)]
    assert "rank 0 (i-00) is not healthy. A GPU fell off" in lab.bisect(*COMMAND, code=3).err
    assert lab.runs == [1]


def test_the_time_limit_covers_a_bake_and_stays_bounded(lab):
    hours_left = []
    lab.on_bake = lambda mix: hours_left.append(lab.running[0].time_left.total_seconds() / 3600)
    lab.bisect(*COMMAND, "--timeout", "1m")
    assert hours_left and all(1 < hours < 2.5 for hours in hours_left)


def test_released_nodes_do_not_run_during_a_bake(lab):
    lab.on_bake = raising(AssertionError, lambda mix: lab.running)
    assert names(answer(lab, *COMMAND, "--release-nodes")) == ["c"]


def test_no_secret_of_the_command_is_kept_or_shown(lab, registry, project, caplog):
    caplog.set_level("INFO", "bakery")
    secret = "hunter2-8f3a9c1d"
    done = lab.bisect("--command", f"train --password {secret}", "--max-bakes", "1", "--json")
    kept = [path.read_text() for path in (project.state / "bisections").iterdir()]
    everything = str([done, caplog.text, registry.scripted.objects, registry.runs, kept])
    assert "train" in everything and secret not in everything


def test_images_that_are_aside_from_the_line_are_left_out_and_named(lab, registry):
    prune(registry, 2)
    prune(registry, 3)
    registry.add(3, marks={tags.RESUMED: "true"}, Architecture="x86_64")
    prune(registry, 5)
    registry.add(5, Architecture="x86_64", DeprecationTime="2026-01-02T00:00:00Z")
    moves = [documents.move(version(number), action="build") for number in (1, 2, 5, 6)]
    registry.store("recipes/web/ledger.json", documents.ledger(channels={"latest": moves}))
    lab.first_bad = 5
    found = answer(lab)
    assert (found["last_good"], found["first_bad"]) == (version(1), version(5))
    reasons = [each["reason"] for each in found["left_out"]]
    assert reasons == ["it was pruned", "`build --resume` made it", "it was never latest, as with `build --set`"]
    assert "may have come with a version that was left out" in found["notes"][0]


def test_a_prune_spares_the_versions_that_are_being_searched(lab, registry, monkeypatch):
    def prune_meanwhile(image):
        if image == 6:
            registry.run("prune", "web", "--keep", "1", "--yes")

    monkeypatch.setattr(claims, "holding", holding)
    lab.on_run = prune_meanwhile
    lab.bisect(*COMMAND)
    assert {f"web-{version(number)}" for number in range(1, 7)} <= set(registry.names())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (ENDS[::-1], "is newer than BAD"),
        ((ENDS[0], f"web-{version(1)}"), "the same image"),
        ((ENDS[0], f"api:{version(9)}"), "different recipes"),
        ((f"web:{version(2)}", ENDS[1]), "was pruned"),
        ((ENDS[0], f"web:{version(77)}"), "There is no web:"),
        (("web:stable", ENDS[1]), "There is no web:stable"),
        (("stable", ENDS[1]), "Write RECIPE:stable"),
        ((ENDS[0], version(6)), f"Write RECIPE:{version(6)}"),
        ((*ENDS, "--nodes", "0"), "nodes"),
        ((*ENDS, "--timeout", "soon"), "not a duration"),
        ((*ENDS, "--gate", "p5"), "in place of a gate"),
        ((*ENDS, "--command", " "), "The command is empty"),
    ],
)
def test_bad_input_is_named_before_anything_is_launched(lab, registry, arguments, words):
    registry.add(9, recipe="api", Architecture="x86_64")
    prune(registry, 2)
    assert words in registry.run("bisect", *COMMAND, *arguments, "--yes", code=2).err
    assert not lab.clusters


@pytest.fixture
def examined(lab, project, monkeypatch):
    """The gate, image and reference of each trial by the gate."""
    project.recipe("web", "os: debian13\ngate: {suite: iperf3, compare: stored}")
    calls = []

    def examine(cluster, gate, image, reference, checks, **_):
        calls.append((gate, image, reference))
        judgement = lab.on_run and lab.on_run(cluster.image)
        return Findings(judgement or Judgement("failed" if lab.is_bad(cluster.image) else "passed", ["Measured."]))

    monkeypatch.setattr(examination, "examine", examine)
    monkeypatch.setattr(trials.stored, "for_gate", lambda *_: None)
    return calls


def test_a_gate_is_paired_against_good_and_stores_no_verdict(lab, registry, examined):
    assert names(json.loads(lab.bisect("--json").out)) == ["c"]
    assert {gate.compare for gate, _, _ in examined} == {"paired"}
    assert {reference.version for _, _, reference in examined[1:]} == {version(1)}
    assert not [key for key in registry.scripted.objects if "verdicts" in key or "results" in key or "ledger" in key]
    assert not registry.parameters[HOME]


def test_a_gate_that_is_too_noisy_skips_and_one_that_blames_a_node_stops(lab, examined):
    lab.on_run = lambda image: image == 3 and Judgement("untested", ["Too noisy."], untested_by="noise")
    assert json.loads(lab.bisect("--json", code=3).out)["suspects"] == [version(3), version(4)]
    lab.on_run = lambda image: image == 3 and Judgement("untested", ["Rank 1 is slow."], untested_by="node")
    assert "no version is blamed. Rank 1 is slow." in lab.bisect(code=3).err


def test_of_several_gates_the_one_that_bad_has_failed_judges(lab, registry, project, examined):
    project.recipe("web", "os: debian13\ngates: {tcp: {suite: iperf3}, mpi: {suite: mpi}}")
    assert "Choose one with --gate" in lab.bisect(code=2).err
    assert json.loads(lab.bisect("--json", "--gate", "tcp").out)["gate_name"] == "tcp"
    failure = documents.verdict("failed", gate={"suite": "mpi"}, gate_name="mpi", result=None)
    registry.store(f"images/web/{version(6)}/verdicts.json", {"verdicts": [failure]})
    assert json.loads(lab.bisect("--json").out)["gate_name"] == "mpi"


def test_a_gate_that_bad_failed_with_set_judges_as_it_ran(lab, registry, examined):
    failure = documents.verdict("failed", gate={"suite": "iperf3", "floor": 7}, overridden=True, result=None)
    registry.store(f"images/web/{version(6)}/verdicts.json", {"verdicts": [failure]})
    lab.bisect()
    assert {gate.floor for gate, _, _ in examined} == {7}


def test_without_a_gate_the_command_is_offered(lab, project):
    project.recipe("web")
    assert "--command" in lab.bisect(code=2).err


def test_a_gate_keeps_its_own_nodes(lab, examined):
    assert "--set gate.nodes=" in lab.bisect("--nodes", "4", code=2).err
