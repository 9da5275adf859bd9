"""A ledger that is lost or damaged: what `prune` refuses, and how it is restored."""

import pytest

from bakery.core.errors import BakeryError
from bakery.registry import bucket_versions
from bakery.registry.record import Record
from tests.scripted import Refused
from tests.unit import documents
from tests.unit.fake_registry import BUCKET, HOME, WEST, version

LEDGER = "recipes/web/ledger.json"
WITNESS = "witnesses/web.json"
PRUNE = ("prune", "web", "--keep", "1", "--yes")


@pytest.fixture
def ids(registry):
    return {number: registry.add(number) for number in range(1, 7)}


def left(registry):
    return [int(name.rpartition(".")[2]) for name in registry.names()]


def pin_and_promote(registry, ids):
    registry.run("pin", ids[1])
    registry.run("promote", ids[2], "edge")
    registry.run("promote", ids[3], "edge")


def only_pin(registry, ids):
    registry.run("pin", ids[1])


def as_the_first_release(registry, ids):
    """It left no witness."""
    moves = [documents.move(version(number), ids[number], id=f"move-{number}") for number in (2, 3)]
    pinned = {version(1): {"who": "ada", "reason": ""}}
    registry.store(LEDGER, documents.ledger(channels={"edge": moves}, pinned=pinned))
    registry.parameters[HOME]["/bakery/web/edge"] = ids[3]


def go_on_working(registry, ids):
    registry.run("pin", ids[4])
    registry.run("promote", ids[3], "edge")
    registry.run("promote", ids[6], "edge")
    registry.run("promote", ids[6], "latest")


PASTS = [pin_and_promote, only_pin, as_the_first_release]


@pytest.mark.parametrize("past", PASTS)
def test_a_lost_ledger_stops_prune_whatever_is_done_afterwards(registry, ids, past):
    past(registry, ids)
    registry.delete(LEDGER)
    assert "is gone" in registry.run(*PRUNE, code=1).err
    go_on_working(registry, ids)
    error = registry.run(*PRUNE, code=1).err
    assert "The ledger of web is lost, so nothing is removed" in error
    assert f"--bucket {BUCKET} --prefix {LEDGER}" in error
    assert left(registry) == list(ids)


@pytest.mark.parametrize("past", PASTS)
def test_a_backup_that_is_put_back_lets_prune_go_on_and_later_pins_still_count(registry, ids, past):
    past(registry, ids)
    backup = registry.stored(LEDGER)
    registry.delete(LEDGER)
    go_on_working(registry, ids)
    registry.store(LEDGER, backup)
    registry.run(*PRUNE)
    assert {1, 4} <= set(left(registry))
    assert 5 not in left(registry)


def test_a_backup_that_lacks_later_moves_is_not_enough(registry, ids):
    registry.run("promote", ids[1], "edge")
    backup = registry.stored(LEDGER)
    pin_and_promote(registry, ids)
    registry.store(LEDGER, backup)
    assert "lacks what it once held" in registry.run(*PRUNE, code=1).err


def test_a_move_on_a_lost_ledger_warns(registry, ids, caplog):
    pin_and_promote(registry, ids)
    registry.delete(LEDGER)
    registry.run("promote", ids[6], "edge")
    assert "bakery restore-ledger web" in caplog.text


def test_a_loss_that_the_first_release_has_covered_up_shows_in_the_parameters(registry, ids):
    registry.parameters[HOME] |= {"/bakery/web/stable": ids[1], "/bakery/web/latest": ids[6]}
    registry.store(LEDGER, documents.ledger(channels={"latest": [documents.move(version(6), ids[6])]}))
    assert "is lost" in registry.run(*PRUNE, code=1).err


def test_a_ledger_that_is_lost_during_a_prune_stops_it(registry, ids):
    pin_and_promote(registry, ids)
    registry.before["DeregisterImage"] = lambda *_: registry.delete(LEDGER)
    registry.run(*PRUNE, code=1)
    assert left(registry) == [1, 2, 3, 4, 6]


def test_what_the_first_release_stored_is_no_loss(registry, ids):
    as_the_first_release(registry, ids)
    registry.run(*PRUNE)
    assert left(registry) == [1, 2, 3, 6]


def test_the_channels_of_copies_are_no_sign_of_a_loss(registry, ids):
    registry.run("promote", ids[1], "edge")
    registry.run("publish", ids[1], "--to-region", WEST)
    registry.scripted.objects.clear()  # the other region has a bucket of its own
    registry.amis[WEST][ids[2]] = registry.amis[HOME][ids[2]]
    assert registry.json("prune", "web", "--keep", "1", "--region", WEST)[0]["action"] == "keep"


def test_a_pin_that_the_first_release_took_off_is_no_loss_and_holds_until_unpin(registry, ids):
    only_pin(registry, ids)
    registry.store(LEDGER, documents.ledger())
    registry.run(*PRUNE)
    assert left(registry) == [1, 6]
    registry.run("unpin", ids[1])
    registry.run(*PRUNE)
    assert left(registry) == [6]


def test_restoring_brings_back_the_history_with_what_was_done_since(registry, ids):
    pin_and_promote(registry, ids)
    registry.delete(LEDGER)
    registry.run("pin", ids[4])
    registry.run("promote", ids[6], "edge")
    restored = registry.json("restore-ledger", "web")
    assert restored["channels"] == {"edge": version(6)}
    assert [row["ami_id"] for row in registry.json("history", "web")] == [ids[2], ids[3], ids[6]]
    registry.run(*PRUNE)
    assert left(registry) == [1, 3, 4, 6]


@pytest.mark.parametrize("damage", [b"", b'{"schema": 1, "chan', b"\xff", b"[]", b'{"schema": 1, "channels": 1}'])
def test_a_damaged_ledger_names_the_command_that_restores_it(registry, ids, damage):
    pin_and_promote(registry, ids)
    whole = registry.stored(LEDGER)
    registry.PutObject(HOME, LEDGER, damage)
    assert "`bakery restore-ledger web`" in registry.run(*PRUNE, code=1).err
    registry.run("restore-ledger", "web")
    assert registry.stored(LEDGER) == whole


def test_a_newer_releases_ledger_is_not_replaced(registry, ids):
    pin_and_promote(registry, ids)
    registry.PutObject(HOME, LEDGER, b'{"schema": 2}')
    assert "Upgrade bakery" in registry.run("restore-ledger", "web", "--start-over", code=1).err


def test_a_whole_ledger_is_left_as_it_is(registry, ids):
    pin_and_promote(registry, ids)
    assert registry.json("restore-ledger", "web", "--start-over")["outcome"] == "whole"
    assert len(registry.json("history", "web")) == 2


def test_without_versions_the_way_out_keeps_the_channels_and_the_known_pins(registry, ids):
    pin_and_promote(registry, ids)
    registry.delete(LEDGER)
    registry.versions.clear()
    assert "--start-over" in registry.run("restore-ledger", "web", code=1).err
    started = registry.json("restore-ledger", "web", "--start-over")
    assert (started["channels"], started["pinned"]) == ({"edge": version(3)}, [version(1)])
    registry.run(*PRUNE)
    assert left(registry) == [1, 3, 6]


def test_a_damaged_witness_stops_prune_but_no_rollback(registry, ids):
    pin_and_promote(registry, ids)
    registry.store(WITNESS, {})
    registry.run("rollback", "web", "edge")
    assert "`bakery restore-ledger web`" in registry.run(*PRUNE, code=1).err
    registry.run("restore-ledger", "web")
    registry.run(*PRUNE)
    assert left(registry) == [1, 2, 6]


def test_an_existing_bucket_comes_to_keep_versions_for_a_while(registry, ids):
    only_pin(registry, ids)
    [asked] = registry.scripted.asked("PutBucketLifecycleConfiguration")
    assert registry.versioning == {"Status": "Enabled"}
    assert [rule["Filter"]["Prefix"] for rule in asked["LifecycleConfiguration"]["Rules"]] == [*bucket_versions.FOLDERS]


def test_the_users_own_bucket_gets_no_expiry_and_its_versioning_is_announced(project, registry, ids, caplog):
    caplog.set_level("INFO", "bakery")
    project.write("bakery.toml", 'bucket = "team-data"')
    pin_and_promote(registry, ids)
    assert registry.versioning == {"Status": "Enabled"}
    assert registry.scripted.asked("PutBucketLifecycleConfiguration") == []
    assert caplog.text.count("Turned on versioning for all of the bucket team-data") == 1


def test_versions_that_somebody_suspended_get_no_expiry(registry):
    registry.versioning = {"Status": "Suspended"}
    Record(registry.cloud).ensure()
    assert registry.scripted.asked("PutBucketLifecycleConfiguration") == []


def test_a_bucket_of_any_name_that_bakery_creates_gets_the_expiry(registry):
    def missing(region, arguments):
        raise Refused("404")

    registry.before["HeadBucket"] = missing
    Record(registry.cloud, "team-images").ensure()
    assert len(registry.scripted.asked("PutBucketLifecycleConfiguration")) == 1


def test_a_buckets_own_rules_are_not_replaced(registry):
    registry.scripted.answers["GetBucketLifecycleConfiguration"] = {"Rules": [{"Status": "Enabled"}]}
    Record(registry.cloud).ensure()
    assert registry.versioning == {"Status": "Enabled"}
    assert registry.scripted.asked("PutBucketLifecycleConfiguration") == []


def test_a_caller_who_may_not_turn_versions_on_can_still_pin(registry, ids):
    def deny(region, arguments):
        raise Refused("AccessDenied")

    registry.before["GetBucketVersioning"] = deny
    only_pin(registry, ids)
    assert registry.stored(WITNESS)["pins"] == [version(1)]


def test_a_document_of_a_newer_release_is_never_replaced_whatever_its_name(registry):
    key = "what is damaged.json"
    registry.scripted.objects[key] = b'{"schema": 2}'
    with pytest.raises(BakeryError, match="has format 2"):
        Record(registry.cloud).repair(key, lambda _: {"new": True})


@pytest.mark.parametrize("command", [("rollback", "web", "edge"), ("history", "web"), ("history", "web", "edge")])
@pytest.mark.parametrize("past", [pin_and_promote, as_the_first_release])
def test_a_command_that_needs_the_lost_moves_names_the_loss(registry, ids, past, command):
    past(registry, ids)
    registry.delete(LEDGER)
    error = registry.run(*command, code=1).err
    assert "The ledger of web is lost" in error
    assert "bakery restore-ledger web" in error


def test_a_new_ledger_does_not_hide_the_loss_from_rollback_or_history(registry, ids, caplog):
    pin_and_promote(registry, ids)
    registry.delete(LEDGER)
    registry.run("promote", ids[4], "edge")
    assert "bakery restore-ledger web" in registry.run("rollback", "web", "edge", code=1).err
    registry.run("history", "web")
    assert "moves may be missing" in caplog.text


def test_restoring_warns_of_a_parameter_that_disagrees(registry, ids, caplog):
    pin_and_promote(registry, ids)
    registry.delete(LEDGER)
    registry.parameters[HOME]["/bakery/web/edge"] = ids[2]
    registry.run("restore-ledger", "web")
    assert f"is {ids[2]}. `bakery promote web:{version(3)} edge`" in caplog.text
    assert registry.pointer("edge") == ids[2]
