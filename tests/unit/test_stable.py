"""What may become `stable`: through `promote`, `qualify` and `rollback`, with gates that change and people who race."""

import time

import pytest

import bakery
from bakery.aws import tags
from bakery.bake import pipeline
from bakery.cli import bench as bench_command
from bakery.cluster.cluster import Cluster
from bakery.core.errors import BadInput
from bakery.recipe.gate import Gate
from bakery.registry import promotion, resolve, stable_policy
from bakery.registry.ledger import Ledger
from bakery.registry.record import Record
from bakery.registry.stable_policy import Candidate
from bakery.registry.verdicts import Verdict
from tests.nccl_logs import log
from tests.scripted import refuse
from tests.unit import documents
from tests.unit.fake_registry import HOME, WEST, version
from tests.unit.test_channels import LEDGER, once_before
from tests.unit.test_qualify import FIRST, GATE, SECOND, nodes, stored_verdicts
from tests.unit.test_registry_health import findings

__all__ = ["nodes"]

THIRD = f"web:{version(3)}"
UNTYPED = {"suite": "nccl", "floor": 26}


@pytest.fixture
def ids(registry, nodes):
    """Three images of `web`, by their numbers."""
    return {1: "ami-00000001", 2: "ami-00000002", 3: registry.add(3)}


@pytest.fixture
def stable_at_3(registry, ids):
    for spelling in (FIRST, SECOND, THIRD):
        registry.run("qualify", spelling, "--promote")


def gate_is(project, **changes):
    project.recipe("web", f"os: debian13\ngate: {GATE | changes}")


def force(registry, spelling):
    """Not through the command line, which cannot run inside another command."""
    promotion.promote(*resolve.at_home(registry.cloud, spelling), "stable", "outage", force=True)


def roll_back(registry):
    promotion.rollback(Record(registry.cloud), "web", "stable")


def verdicts_key(number):
    return f"images/web/{version(number)}/verdicts.json"


def store_verdicts(registry, number, *verdicts):
    registry.store(verdicts_key(number), {"verdicts": list(verdicts)})


def fail_the_gate(registry, nodes, spelling):
    nodes.logs = [log(10)]
    registry.run("qualify", spelling, code=1)
    nodes.logs = [log()]


def while_the_gate_runs(monkeypatch, action):
    up = Cluster.up

    def act_and_launch(cloud, spec):
        action()
        return up(cloud, spec)

    monkeypatch.setattr(Cluster, "up", act_and_launch)


def before_the_ledger_is_written(registry, action):
    def act(region, arguments):
        if arguments["Key"] == LEDGER:
            del registry.before["PutObject"]
            action()

    registry.before["PutObject"] = act


# Automatic promotions


@pytest.mark.parametrize("number", [1, 3], ids=["to an older image", "to a newer image"])
def test_a_run_yields_to_a_promotion_that_was_made_while_its_gate_ran(registry, ids, monkeypatch, number):
    while_the_gate_runs(monkeypatch, lambda: force(registry, ids[number]))
    outcome = registry.json("qualify", SECOND, "--promote")
    assert registry.pointer("stable") == ids[number]
    assert not outcome["promoted"]
    assert f"stable was moved to {version(number)}" in outcome["yielded"]


def test_a_run_yields_to_a_rollback_that_was_made_while_its_gate_ran(registry, ids, monkeypatch):
    force(registry, FIRST)
    force(registry, SECOND)
    while_the_gate_runs(monkeypatch, lambda: roll_back(registry))
    assert f"stable was rolled back to {version(1)}" in registry.json("qualify", THIRD, "--promote")["yielded"]
    assert registry.pointer("stable") == ids[1]


def test_a_run_yields_although_stable_has_come_back_to_where_it_was(registry, ids, monkeypatch):
    def there_and_back():
        force(registry, SECOND)
        roll_back(registry)

    force(registry, FIRST)
    while_the_gate_runs(monkeypatch, there_and_back)
    registry.run("qualify", THIRD, "--promote")
    assert registry.pointer("stable") == ids[1]


def test_a_run_yields_to_a_promotion_between_its_read_of_the_ledger_and_its_write(registry, ids):
    before_the_ledger_is_written(registry, lambda: force(registry, FIRST))
    assert not registry.json("qualify", SECOND, "--promote")["promoted"]
    assert registry.pointer("stable") == ids[1]


def test_a_run_yields_to_a_newer_stable_and_a_person_need_not(registry, ids):
    tenth = registry.add(10)
    force(registry, tenth)
    assert "web:stable is not moved" in registry.run("qualify", SECOND, "--promote").out
    assert registry.pointer("stable") == tenth
    registry.run("promote", SECOND, "stable")
    assert registry.pointer("stable") == ids[2]


def test_a_run_yields_to_a_stable_that_the_ledger_has_lost(registry, ids):
    force(registry, THIRD)
    del registry.scripted.objects[LEDGER]
    assert "the ledger knows nothing" in registry.json("qualify", SECOND, "--promote")["yielded"]
    assert registry.pointer("stable") == ids[3]


@pytest.mark.parametrize("in_the_ledger", [FIRST, SECOND])
def test_a_run_yields_to_a_parameter_that_was_written_by_hand(registry, ids, in_the_ledger):
    force(registry, in_the_ledger)
    registry.parameters[HOME]["/bakery/web/stable"] = ids[3]
    assert ids[3] in registry.json("qualify", SECOND, "--if-needed", "--promote")["yielded"]
    assert registry.pointer("stable") == ids[3]


@pytest.mark.parametrize("number", [1, 3], ids=["after a rollback", "after a promotion"])
def test_a_run_yields_if_an_older_ledger_was_put_back(registry, ids, number):
    force(registry, FIRST)
    registry.run("qualify", SECOND, "--promote")
    saved = registry.stored(LEDGER)
    if number == 1:
        roll_back(registry)
    else:
        force(registry, THIRD)
    registry.store(LEDGER, saved)
    assert "bakery restore-ledger web" in registry.json("qualify", SECOND, "--if-needed", "--promote")["yielded"]
    assert registry.pointer("stable") == ids[number]


def test_a_run_finishes_a_move_that_was_cut_short(registry, ids):
    force(registry, FIRST)
    registry.run("qualify", SECOND, "--promote")
    registry.parameters[HOME]["/bakery/web/stable"] = ids[1]
    assert registry.json("qualify", SECOND, "--if-needed", "--promote")["promoted"]
    assert registry.pointer("stable") == ids[2]


def test_a_run_that_yields_moves_no_other_region(registry, ids, monkeypatch):
    for spelling in (FIRST, SECOND):
        registry.run("publish", spelling, "--to-region", WEST)
    while_the_gate_runs(monkeypatch, lambda: force(registry, FIRST))
    registry.run("qualify", SECOND, "--promote")
    assert registry.amis[WEST][registry.pointer("stable", WEST)]["Name"] == f"web-{version(1)}"


def test_a_failure_that_comes_while_stable_moves_is_reported(registry, ids, caplog):
    registry.run("qualify", FIRST)
    before_the_ledger_is_written(registry, lambda: store_verdicts(registry, 1, documents.verdict("failed", gate=GATE)))
    registry.run("promote", FIRST, "stable")
    assert "A verdict came while stable was moving" in caplog.text


def test_a_stable_that_fails_its_gate_is_reported(registry, nodes, stable_at_3, caplog):
    fail_the_gate(registry, nodes, THIRD)
    assert "`bakery rollback web stable` takes it off" in caplog.text


def test_a_promotion_that_was_held_up_for_long_does_not_undo_a_rollback(registry, ids):
    def roll_back_during_a_long_pause(arguments):
        roll_back(registry)
        time.sleep(3600)

    force(registry, FIRST)
    once_before(registry, "PutParameter", roll_back_during_a_long_pause)
    force(registry, SECOND)
    assert registry.pointer("stable") == ids[1]


def test_a_parameter_that_never_takes_its_value_is_an_error(registry, ids):
    registry.before["GetParameter"] = lambda region, arguments: registry.parameters[HOME].clear()
    error = registry.run("promote", FIRST, "edge", code=1).err
    assert "Gave up after 2m00s waiting for /bakery/web/edge" in error


# Gates that change


@pytest.mark.parametrize("change", [{"floor": 100}, {"repeats": 1}, {"instance_type": "p5.48xlarge"}, {"nodes": 4}])
def test_a_pass_does_not_count_for_another_gate(project, registry, ids, change):
    registry.run("qualify", FIRST)
    gate_is(project, **change)
    [key] = change
    assert f"only another one ({key} was " in registry.run("promote", FIRST, "stable", code=1).err


def test_a_pass_of_another_gate_is_not_reused(project, registry, ids):
    registry.run("qualify", FIRST)
    gate_is(project, floor=100)
    assert "below the floor of 100" in registry.run("qualify", FIRST, "--if-needed", "--promote", code=1).out
    assert registry.pointer("stable") is None


def test_a_failure_does_not_outlive_a_corrected_floor(project, registry, ids):
    gate_is(project, floor=260)
    registry.run("qualify", FIRST, code=1)
    gate_is(project, floor=26)
    assert registry.json("qualify", FIRST, "--if-needed", "--promote")["promoted"]


def test_a_gate_that_comes_back_has_its_verdict_again(project, registry, nodes, ids):
    registry.run("qualify", FIRST)
    gate_is(project, floor=260)
    registry.run("qualify", FIRST, code=1)
    gate_is(project, floor=26.0, nodes=2)  # the first gate, in other words
    assert registry.json("qualify", FIRST, "--if-needed", "--promote")["promoted"]
    assert nodes.launches == 2


def test_a_pass_under_set_is_no_pass_for_promote(registry, ids):
    registry.run("qualify", FIRST, "--set", "gate.floor=1")
    assert "floor was 1.0 and is 26.0" in registry.run("promote", FIRST, "stable", code=1).err


def test_a_run_that_changes_its_gate_by_set_promotes_as_forced(registry, ids):
    registry.run("qualify", FIRST, "--set", "gate.floor=1", "--promote")
    assert registry.json("history", "web", "stable")[0]["forced"]


def test_a_pass_under_set_does_not_make_up_for_a_failure(registry, nodes, ids):
    fail_the_gate(registry, nodes, FIRST)
    assert "failed its gate" in registry.run("qualify", FIRST, "--set", "gate.floor=1", "--promote", code=1).err
    assert registry.pointer("stable") is None


def test_a_gate_without_a_type_is_another_one_after_the_first_target_changes(project, registry, ids):
    project.recipe("web", f"os: debian13\ntargets: [p4d.24xlarge, p5.48xlarge]\ngate: {UNTYPED}")
    registry.run("qualify", FIRST)
    project.recipe("web", f"os: debian13\ntargets: [p5.48xlarge, p4d.24xlarge]\ngate: {UNTYPED}")
    assert "instance_type was p4d.24xlarge" in registry.run("promote", FIRST, "stable", code=1).err


@pytest.mark.parametrize(("measured_on", "code"), [("p4d.24xlarge", 0), ("p5.48xlarge", 1)])
def test_a_verdict_of_the_first_release_holds_for_the_type_in_its_result(project, registry, measured_on, code):
    project.recipe("web", f"os: debian13\ntargets: [p4d.24xlarge]\ngate: {UNTYPED}")
    registry.add(1, marks={tags.TARGET: "p4d.24xlarge"})
    result = documents.result(instance_type=measured_on)
    registry.store(f"images/web/{version(1)}/results/{result['id']}.json", result)
    store_verdicts(registry, 1, documents.verdict(gate=documents.verdict()["gate"] | UNTYPED))
    registry.run("promote", FIRST, "stable", code=code)
    assert (registry.pointer("stable") is None) == bool(code)


# Other folders


def baked_with(gate):
    return {"resolved_recipe": documents.manifest()["resolved_recipe"] | {"gate": gate}}


def test_a_shipped_recipe_does_not_lend_its_gate_to_the_image_of_a_project_that_hid_it(registry, nodes):
    ami_id = registry.add(1, recipe="efa-amzn2023", manifest=baked_with(GATE | {"floor": 300}))
    assert "below the floor of 300" in registry.run("qualify", ami_id, "--promote", code=1).out


def test_another_folder_uses_the_gate_that_the_image_met_last_and_says_so(project, registry, nodes, caplog):
    ami_id = registry.add(3, manifest=baked_with(GATE))
    gate_is(project, floor=100)
    registry.run("qualify", ami_id, code=1)
    (project.dir / "recipes/web.yaml").unlink()
    printed = registry.run("qualify", ami_id, code=1)
    assert "below the floor of 100" in printed.out
    assert "the image's last known gate is used" in caplog.text


def test_a_folder_whose_recipe_has_another_gate_warns_of_it(registry, nodes, caplog):
    registry.run("qualify", registry.add(3, manifest=baked_with(GATE | {"floor": 300})))
    assert "floor was 300.0 and is 26.0" in caplog.text


# Clusters


def a_cluster_of(monkeypatch, registry, nodes, instance_type):
    cluster = nodes.cluster_of(registry.cloud, f"web-{version(1)}", "ami-00000001", instance_type)
    monkeypatch.setattr("bakery.cluster.directory.cost", lambda *_: None)
    monkeypatch.setattr(bench_command.clusters, "find", lambda name: cluster)


def test_a_gate_without_a_type_refuses_a_cluster_that_is_not_of_the_first_target(
    project, registry, ids, nodes, monkeypatch
):
    project.recipe("web", f"os: debian13\ntargets: [p4d.24xlarge, p5.48xlarge]\ngate: {UNTYPED}")
    a_cluster_of(monkeypatch, registry, nodes, "p5.48xlarge")
    error = registry.run("qualify", FIRST, "--cluster", "mine", code=2).err
    assert "2 nodes of p4d.24xlarge, the first target" in error


def test_a_gate_without_a_type_takes_a_cluster_of_the_first_target(project, registry, ids, nodes, monkeypatch):
    project.recipe("web", f"os: debian13\ntargets: [p4d.24xlarge]\ngate: {UNTYPED}")
    a_cluster_of(monkeypatch, registry, nodes, "p4d.24xlarge")
    assert registry.json("qualify", FIRST, "--cluster", "mine", "--promote")["promoted"]
    assert stored_verdicts(registry)[0]["target"] == "p4d.24xlarge"


def test_a_cluster_for_a_gate_without_any_type_or_target_is_warned_of(
    project, registry, ids, nodes, monkeypatch, caplog
):
    project.recipe("web", f"os: debian13\ngate: {UNTYPED}")
    a_cluster_of(monkeypatch, registry, nodes, "p4d.24xlarge")
    registry.run("qualify", FIRST, "--cluster", "mine")
    assert "The gate names no instance type" in caplog.text


# Rollbacks


def test_a_rollback_passes_over_an_image_that_has_since_failed(registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, SECOND)
    assert f"Passed over {version(2)}: it failed its gate" in registry.run("rollback", "web", "stable").out
    assert registry.pointer("stable") == ids[1]


def test_a_rollback_from_another_folder_passes_over_it_too(project, registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, SECOND)
    (project.dir / "recipes/web.yaml").unlink()
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[1]


def test_a_rollback_is_refused_if_every_earlier_image_has_failed(registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, FIRST)
    fail_the_gate(registry, nodes, SECOND)
    assert "--force --reason" in registry.run("rollback", "web", "stable", code=1).err
    assert registry.pointer("stable") == ids[3]


def test_a_rollback_takes_an_image_that_has_passed_again(registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, SECOND)
    registry.run("qualify", SECOND)
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[2]


def test_a_rollback_takes_an_image_that_failed_only_another_gate(registry, ids, stable_at_3):
    registry.run("qualify", SECOND, "--set", "gate.floor=1000", code=1)
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[2]


def test_a_new_gate_does_not_hide_a_failure_from_a_rollback(project, registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, SECOND)
    gate_is(project, repeats=5)
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[1]


def test_a_broken_recipe_does_not_block_a_rollback(project, registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, SECOND)
    project.recipe("web", "os: [")
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[1]


def test_a_rollback_of_another_channel_minds_no_verdict(registry, nodes, ids):
    registry.run("promote", FIRST, "edge")
    registry.run("promote", SECOND, "edge")
    fail_the_gate(registry, nodes, FIRST)
    assert registry.json("rollback", "web", "edge")["ami_id"] == ids[1]


def test_a_rollback_goes_on_when_the_image_and_the_parameter_of_the_last_one_are_gone(registry, ids, stable_at_3):
    registry.run("rollback", "web", "stable")
    del registry.amis[HOME][ids[2]]
    del registry.parameters[HOME]["/bakery/web/stable"]
    registry.run("rollback", "web", "stable")
    assert registry.pointer("stable") == ids[1]


def test_a_rollback_that_was_cut_short_is_not_finished_with_an_image_that_has_failed(registry, nodes, ids, stable_at_3):
    once_before(registry, "PutParameter", lambda arguments: refuse("AccessDeniedException")())
    registry.run("rollback", "web", "stable", code=1)
    fail_the_gate(registry, nodes, SECOND)
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[1]


@pytest.mark.parametrize(
    ("of_the_second", "targets"),
    [
        ([], [2]),
        ([("failed", 26), ("passed", 26)], [2]),
        ([("passed", 26), ("failed", 26)], [1]),
        ([("passed", 26), ("failed", 100)], [2, 1]),
        ([("failed", 100), ("passed", 26)], [2, 1]),
    ],
)
def test_the_possible_targets_of_a_rollback_cover_every_gate(of_the_second, targets):
    moves = [documents.move(version(number)) for number in (1, 2, 3)]
    ledger = Ledger.model_validate(documents.ledger(channels={"stable": moves}))
    verdicts = [Verdict(**documents.verdict(status, gate=GATE | {"floor": floor})) for status, floor in of_the_second]
    taken = set()
    for floor in (26, 100, 5):
        second = Candidate("web", version(2), verdicts, {"default": Gate(**GATE | {"floor": floor})})
        existing = {version(1): Candidate("web", version(1)), version(2): second}
        taken.add(stable_policy.decide_rollback(ledger, "stable", existing).target.version)
    possible = stable_policy.possible_rollback_targets(ledger, "stable", existing, existing)
    assert possible == [version(number) for number in targets]
    assert taken == set(possible)


def test_a_prune_spares_the_image_that_a_rollback_really_goes_to(registry, nodes, ids, stable_at_3):
    fail_the_gate(registry, nodes, SECOND)
    rows = registry.json("prune", "web", "--keep", "1", "--yes")
    assert [row["reasons"] for row in rows[1:]] == [[], ["a rollback of stable returns to it"]]
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[1]


def test_a_prune_spares_it_also_if_the_failure_comes_after_its_look(registry, ids, stable_at_3):
    before_the_ledger_is_written(registry, lambda: store_verdicts(registry, 2, documents.verdict("failed", gate=GATE)))
    registry.run("prune", "web", "--keep", "1", "--yes")
    assert registry.json("rollback", "web", "stable")["ami_id"] == ids[1]


def test_a_prune_spares_an_image_with_damaged_verdicts_and_the_one_before_it(registry, ids, stable_at_3):
    registry.scripted.objects[verdicts_key(2)] = b"{"
    rows = registry.json("prune", "web", "--keep", "1", "--yes")
    assert [row["reasons"] for row in rows[1:]] == [["a rollback of stable may return to it"]] * 2


# Names


@pytest.mark.parametrize(
    "name", ["Stable", "STABLE", "stab1e", "stabIe", "stable.", "_stable", "st\u0430ble", "stable "]
)
def test_a_name_that_reads_as_stable_is_no_way_round_the_gate(registry, ids, name):
    assert "cannot name a channel" in registry.run("promote", FIRST, name, code=2).err
    assert "cannot name a channel" in registry.run("build", "web", "--channel", name, code=2).err
    assert registry.parameters[HOME] == {}


def test_such_a_channel_of_the_first_release_still_moves_and_is_reported(registry, ids, caplog, monkeypatch):
    moves = [documents.move(version(number), ids[number], id=f"move-{number}") for number in (1, 2)]
    registry.store(LEDGER, documents.ledger(channels={"Stable": moves}))
    registry.parameters[HOME]["/bakery/web/Stable"] = ids[2]
    registry.run("rollback", "web", "Stable")
    assert registry.pointer("Stable") == ids[1]
    registry.run("promote", THIRD, "Stable")
    assert registry.pointer("Stable") == ids[3]
    assert caplog.text.count("which no gate guards") == 2
    monkeypatch.setattr(pipeline, "build", lambda connect, recipes, options: [options.channel])
    assert bakery.build("web", channel="Stable") == ["Stable"]

    [finding] = findings(registry)
    assert finding.status == "warning"
    assert "web:Stable reads as `stable`" in finding.detail
    del registry.parameters[HOME]["/bakery/web/Stable"]
    assert findings(registry) == []


@pytest.mark.parametrize("name", ["unstable", "stable-2", "staging"])
def test_a_name_that_only_resembles_stable_is_a_channel(registry, ids, name):
    registry.run("promote", FIRST, name)
    assert registry.pointer(name) == ids[1]


@pytest.mark.parametrize("name", ["stable", "Stable"])
def test_the_python_api_cannot_build_to_stable(registry, ids, name):
    with pytest.raises(BadInput, match="`stable`"):
        bakery.build("web", channel=name)


# Damage


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"schema": 1}', b'{"schema": 1, "verdicts": [7]}'])
@pytest.mark.parametrize("command", [("promote", FIRST, "stable"), ("qualify", FIRST, "--if-needed", "--promote")])
def test_damaged_verdicts_are_named_and_promote_nothing(registry, nodes, ids, body, command):
    registry.scripted.objects[verdicts_key(1)] = body
    error = registry.run(*command, code=1).err
    assert verdicts_key(1) in error
    assert "Unexpected" not in error
    assert registry.pointer("stable") is None
    assert nodes.launches == 0


@pytest.mark.parametrize("gate", [{}, GATE | {"floor": "high"}])
def test_a_failure_whose_gate_is_damaged_does_not_let_an_earlier_pass_count(registry, ids, gate):
    store_verdicts(registry, 1, documents.verdict(gate=GATE), documents.verdict("failed", gate=gate))
    assert "options are damaged" in registry.run("promote", FIRST, "stable", code=1).err
    assert registry.json("qualify", FIRST, "--if-needed", "--promote")["measured"]


def test_a_pass_whose_gate_is_damaged_counts_for_none(project, registry, ids):
    project.recipe("web", "os: debian13\ngate: {suite: nccl}")
    store_verdicts(registry, 1, documents.verdict(gate={}))
    assert "has not passed a gate" in registry.run("promote", FIRST, "stable", code=1).err


def test_a_rollback_passes_over_an_image_whose_verdicts_are_damaged(registry, ids, stable_at_3):
    registry.scripted.objects[verdicts_key(2)] = b"{"
    outcome = registry.json("rollback", "web", "stable")
    assert outcome["ami_id"] == ids[1]
    assert verdicts_key(2) in outcome["passed_over"][version(2)]


# Older checkouts and repairs


@pytest.mark.parametrize("command", [("promote", FIRST, "stable"), ("qualify", FIRST, "--if-needed", "--promote")])
def test_a_pass_that_another_gate_has_since_failed_counts_with_a_warning(project, registry, ids, caplog, command):
    registry.run("qualify", FIRST)
    gate_is(project, floor=999)
    registry.run("qualify", FIRST, code=1)
    gate_is(project)
    caplog.clear()
    registry.run(*command)
    assert registry.pointer("stable") == ids[1]
    assert caplog.text.count("its newest verdict, of another gate") == 1
    assert ("is not the last known one" in caplog.text) == (command[0] == "qualify")


def test_a_reused_verdict_warns_only_in_a_folder_without_the_recipe(project, registry, ids, caplog):
    registry.run("qualify", FIRST)
    caplog.clear()
    registry.run("qualify", FIRST, "--if-needed", "--promote")
    assert "gate" not in " ".join(entry.message for entry in caplog.records if entry.levelname == "WARNING")
    (project.dir / "recipes/web.yaml").unlink()
    registry.run("qualify", FIRST, "--if-needed", "--promote")
    assert "last known gate is used" in caplog.text


def test_promoting_what_is_stable_already_mends_the_parameter_without_a_pass(registry, ids, caplog):
    force(registry, FIRST)
    before = registry.stored(LEDGER)
    del registry.parameters[HOME]["/bakery/web/stable"]
    registry.run("promote", FIRST, "stable")
    assert registry.pointer("stable") == ids[1]
    assert registry.stored(LEDGER) == before
    assert "has not passed a gate" in caplog.text
