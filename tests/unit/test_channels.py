"""Promoting, rolling back and the history, also when writers race or a reply is lost."""

import pytest

from bakery.core import times
from tests.scripted import Refused
from tests.unit import documents
from tests.unit.fake_registry import BUCKET, HOME, version

LEDGER = "recipes/web/ledger.json"
VERDICTS = f"images/web/{version(1)}/verdicts.json"


@pytest.fixture
def edge_at_3(registry, ids):
    for number, ami_id in ids.items():
        registry.run("promote", ami_id, "edge", "--reason", f"try {number}")


def history(registry):
    return [(row["action"], row["version"]) for row in registry.json("history", "web")]


def once_before(registry, operation, action):
    def act(region, arguments):
        del registry.before[operation]
        action(arguments)

    registry.before[operation] = act


def rival_appends(registry, move):
    """Another writer gets its move of `edge` in between our read of the ledger and our write."""

    def append(arguments):
        ledger = registry.stored(LEDGER)
        ledger["channels"]["edge"].append(move)
        registry.store(LEDGER, ledger)

    once_before(registry, "PutObject", append)


def test_a_promotion_moves_the_parameter_that_launchers_read(registry, ids):
    printed = registry.run("promote", f"web:{version(2)}", "edge")
    assert registry.pointer("edge") == ids[2]
    assert printed.out == f"web:edge is {version(2)} ({ids[2]}; was unset)\n"


def test_a_promotion_is_recorded_with_who_when_and_why(registry, ids):
    registry.run("promote", ids[1], "edge", "--reason", "looks good")
    [row] = registry.json("history", "web")
    assert row.keys() == {"channel", *documents.move()}
    assert row["who"].endswith("user/ada")
    assert row["reason"] == "looks good"


def test_a_repeated_promotion_adds_no_move_but_mends_the_parameter(registry, ids):
    registry.run("promote", ids[1], "edge")
    registry.parameters[HOME].clear()
    assert "already" in registry.run("promote", ids[1], "edge").out
    assert registry.pointer("edge") == ids[1]
    assert history(registry) == [("promote", version(1))]


@pytest.mark.parametrize("name", ["20260101.1", "a/b", "", "é"])
def test_a_name_that_cannot_be_a_channel_is_refused(registry, ids, name):
    assert "cannot name a channel" in registry.run("promote", ids[1], name, code=2).err


def test_two_rollbacks_go_two_steps_back(registry, ids, edge_at_3):
    assert registry.json("rollback", "web", "edge")["ami_id"] == ids[2]
    registry.run("rollback", "web", "edge")
    assert registry.pointer("edge") == ids[1]
    assert history(registry)[3:] == [("rollback", version(2)), ("rollback", version(1))]


def test_a_rollback_with_nowhere_to_go_is_refused(registry, ids):
    registry.run("promote", ids[1], "edge")
    assert "no earlier image" in registry.run("rollback", "web", "edge", code=1).err


def test_a_rollback_of_an_unknown_channel_suggests_a_known_one(registry, edge_at_3):
    assert "Did you mean 'edge'?" in registry.run("rollback", "web", "egde", code=1).err


def test_a_rollback_passes_over_an_image_that_is_gone(registry, ids, edge_at_3):
    del registry.amis[HOME][ids[2]]
    assert registry.json("rollback", "web", "edge")["ami_id"] == ids[1]


def test_a_rollback_that_was_cut_short_is_finished_and_not_repeated(registry, ids, edge_at_3):
    def refuse(arguments):
        raise Refused("AccessDeniedException")

    once_before(registry, "PutParameter", refuse)
    registry.run("rollback", "web", "edge", code=1)
    registry.run("rollback", "web", "edge")
    assert registry.pointer("edge") == ids[2]
    assert history(registry)[3:] == [("rollback", version(2))]


def test_a_rollback_goes_to_wandb_with_its_reason(registry, edge_at_3):
    registry.run("rollback", "web", "edge", "--reason", "still slow")
    assert registry.runs[-1].job_type == "rollback"
    assert registry.runs[-1].config["reason"] == "still slow"


def test_a_promotion_that_loses_a_race_keeps_both_moves(registry, ids):
    registry.run("promote", ids[1], "edge")
    rival_appends(registry, documents.move(version(2), ids[2], when=times.iso()))
    assert registry.json("promote", ids[3], "edge")["previous"] == version(2)
    assert [move["ami_id"] for move in registry.stored(LEDGER)["channels"]["edge"]] == [ids[1], ids[2], ids[3]]


def test_two_rollbacks_at_once_go_only_one_step_back(registry, ids, edge_at_3):
    rival_appends(registry, documents.move(version(2), ids[2], "rollback"))
    assert "Someone else has just moved web:edge" in registry.run("rollback", "web", "edge", code=1).err
    assert registry.stored(LEDGER)["channels"]["edge"][-1]["version"] == version(2)


def test_a_write_whose_reply_was_lost_moves_the_channel_once(registry, ids, edge_at_3):
    """The SDK repeats such a write, and S3 refuses the repetition because the first one took effect."""
    once_before(registry, "PutObject", lambda arguments: registry.scripted.objects.update({LEDGER: arguments["Body"]}))
    registry.run("rollback", "web", "edge")
    assert history(registry)[3:] == [("rollback", version(2))]


def test_a_parameter_that_ssm_drops_in_silence_is_written_again(registry, ids):
    def drop_after_the_write(arguments):
        once_before(registry, "GetParameter", lambda arguments: registry.parameters[HOME].clear())

    once_before(registry, "PutParameter", drop_after_the_write)
    registry.run("promote", ids[1], "edge")
    assert registry.pointer("edge") == ids[1]
    assert len(registry.scripted.asked("PutParameter")) == 2


@pytest.mark.parametrize("command", [("promote", "edge"), ("pin",), ("publish", "--to-region", "us-west-2")])
def test_nothing_can_take_an_image_that_a_prune_is_removing(registry, ids, command):
    registry.store(LEDGER, documents.ledger(condemned={version(1): times.iso()}))
    assert "A prune is removing" in registry.run(command[0], ids[1], *command[1:], code=1).err


def test_the_mark_of_a_prune_that_died_lapses(registry, ids):
    registry.store(LEDGER, documents.ledger(condemned={version(1): "2026-01-01T00:00:00Z"}))
    registry.run("promote", ids[1], "edge")
    assert registry.stored(LEDGER)["condemned"] == {}


@pytest.mark.parametrize(
    ("statuses", "words"),
    [
        ([], "has not passed a gate"),
        (["untested"], "has not passed a gate"),
        (["passed", "failed"], "failed its gate: It failed."),
        (["passed", "failed", "untested"], "failed its gate"),
    ],
)
def test_stable_is_refused_unless_the_verdict_that_counts_is_a_pass(registry, ids, statuses, words):
    registry.store(VERDICTS, {"verdicts": [documents.verdict(status) for status in statuses]})
    assert words in registry.run("promote", ids[1], "stable", code=1).err
    assert registry.pointer("stable") is None


@pytest.mark.parametrize("statuses", [["passed"], ["failed", "passed"], ["passed", "untested"]])
def test_stable_takes_an_image_whose_verdict_that_counts_is_a_pass(registry, ids, statuses):
    registry.store(VERDICTS, {"verdicts": [documents.verdict(status) for status in statuses]})
    registry.run("promote", ids[1], "stable")
    assert not registry.json("history", "web")[0]["forced"]


def test_a_pass_of_a_changed_gate_shows_as_forced(registry, ids):
    registry.store(VERDICTS, {"verdicts": [documents.verdict(overridden=True)]})
    registry.run("promote", ids[1], "stable")
    assert "promote (forced)" in registry.run("history", "web").out


def test_force_needs_a_reason(registry, ids):
    assert "--force needs --reason" in registry.run("promote", ids[1], "stable", "--force", code=2).err


def test_a_forced_promotion_is_recorded_as_forced(registry, ids):
    registry.run("promote", ids[1], "stable", "--force", "--reason", "outage")
    assert registry.json("history", "web", "stable")[0]["forced"]
    assert registry.runs[-1].config["forced"]


@pytest.mark.parametrize(
    "damaged",
    [{"reasons": []}, documents.verdict("faild"), documents.verdict(overridden=None), "passed"],
    ids=["no status", "an unknown status", "a wrong type", "no object"],
)
def test_a_damaged_verdict_does_not_let_an_earlier_pass_count(registry, ids, damaged):
    registry.store(VERDICTS, {"verdicts": [documents.verdict(), damaged]})
    error = registry.run("promote", ids[1], "stable", code=1).err
    assert f"s3://{BUCKET}/{VERDICTS} is damaged: verdicts.1" in error
    assert f"bakery qualify web:{version(1)}" in error


def test_damaged_verdicts_do_not_block_a_forced_promotion(registry, ids):
    registry.scripted.objects[VERDICTS] = b"{"
    registry.run("promote", ids[1], "stable", "--force", "--reason", "outage")
    assert registry.json("history", "web")[0]["forced"]


def test_the_history_of_an_unknown_channel_suggests_a_known_one(registry, edge_at_3):
    assert "Did you mean 'edge'?" in registry.run("history", "web", "egde", code=1).err
