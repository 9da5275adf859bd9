"""What comes into use while a prune is at work, and what starts to use an image while a prune takes it."""

import os
import signal
from datetime import timedelta

import pytest

from bakery.aws import tags
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.registry import claims, prune, resolve, retirement
from bakery.registry.record import Record
from bakery.registry.retention import Policy
from tests.scripted import Refused, ami, instance, reservations
from tests.unit import documents
from tests.unit.fake_registry import HOME, WEST, version
from tests.unit.test_prune_command import add_launch_template

LEDGER = "recipes/web/ledger.json"
OLDEST = f"web-{version(1)}"


@pytest.fixture
def skip(monkeypatch):
    """Moves the clock on, as a pause of the process does."""
    real = times.now
    skipped = []
    monkeypatch.setattr(times, "now", lambda: real() + timedelta(minutes=sum(skipped)))
    return lambda minutes: skipped.append(minutes)


def once(registry, operation, action):
    def act(region, arguments):
        del registry.before[operation]
        action()

    registry.before[operation] = act


def pruned(registry, **policy):
    """The reasons to keep each image after a prune, by its number. It runs while other commands may."""
    rows = prune.prune(Record(registry.cloud), "web", Policy(keep=1, **policy), act=True)
    return {int(row.image.version[9:]): "; ".join(row.reasons) for row in rows}


def using(registry, ami_id):
    return claims.using(registry.cloud, resolve.resolve(registry.cloud, ami_id))


def run_an_instance(registry, ami_id):
    registry.scripted.answers["DescribeInstances"] = reservations(instance("i-1") | {"ImageId": ami_id})


def name_in_a_parameter(registry, ami_id):
    registry.parameters[HOME]["/ci/ami"] = ami_id


def bake_a_child(registry, ami_id):
    registry.add(1, recipe="young", marks={tags.PARENT: f"web:{version(1)}"})


def copy_by_hand(registry, ami_id):
    made = {"SourceImageId": ami_id, "CreationDate": times.now().isoformat(), "Tags": []}
    registry.amis[HOME]["ami-hand"] = ami("ami-hand", "mine-1", **made)


def publish_to_a_new_region(registry, ami_id, **fields):
    fields = {"CreationDate": times.now().isoformat(), "SourceImageId": ami_id} | fields
    name = registry.amis[HOME][ami_id]["Name"]
    registry.amis[WEST]["ami-copy"] = ami("ami-copy", name, marks={tags.HOME: HOME, tags.SOURCE: ami_id}, **fields)
    registry.store(LEDGER, registry.stored(LEDGER) | {"regions": [WEST]})


def share(registry, ami_id):
    registry.permissions[ami_id] = [{"UserId": "222222222222"}]


def protect_in_ec2(registry, ami_id):
    registry.amis[HOME][ami_id]["DeregistrationProtection"] = "enabled-without-cooldown"


USES = {
    run_an_instance: "running instance i-1",
    add_launch_template: "launch template fleet",
    name_in_a_parameter: "parameter /ci/ami",
    bake_a_child: "parent of young",
    copy_by_hand: "new image ami-hand",
    publish_to_a_new_region: f"new image ami-copy in {WEST}",
    share: "shared",
    protect_in_ec2: "protected from deregistration",
}


@pytest.mark.parametrize("use", USES)
def test_an_image_that_comes_into_use_while_another_is_removed_stays(registry, ids, use):
    once(registry, "DeregisterImage", lambda: use(registry, ids[1]))
    assert USES[use] in pruned(registry)[1]
    assert OLDEST in registry.names()


def test_an_image_that_stays_after_all_loses_its_mark(registry, ids):
    once(registry, "DeregisterImage", lambda: run_an_instance(registry, ids[1]))
    pruned(registry)
    assert list(registry.stored(LEDGER)["condemned"]) == [version(2)]
    assert "bakery:condemned" not in tags.of(registry.amis[HOME][ids[1]])


@pytest.mark.parametrize("pause", ["a minute", "a stop signal"])
def test_images_that_share_a_reading_are_read_again_after_a_pause(registry, ids, skip, monkeypatch, pause):
    def use_during_a_pause():
        run_an_instance(registry, ids[1])
        if pause == "a minute":
            skip(1)
        else:
            os.kill(os.getpid(), signal.SIGCONT)

    monkeypatch.setattr(retirement, "_MOST_READINGS", 1)
    once(registry, "DeregisterImage", use_during_a_pause)
    assert "instance i-1" in pruned(registry)[1]


def test_a_reading_that_was_paused_halfway_is_repeated(registry, ids, skip):
    def pause_after_the_parameters_were_read(region, arguments):
        if ids[2] not in registry.amis[HOME] and not registry.parameters[HOME]:
            name_in_a_parameter(registry, ids[1])
            skip(1)

    registry.before["DescribeInstances"] = pause_after_the_parameters_were_read
    assert "parameter /ci/ami" in pruned(registry)[1]


def test_a_pin_made_after_the_marks_lapsed_keeps_the_image(registry, ids, skip):
    def pin_much_later():
        skip(20)
        registry.run("pin", ids[1])

    once(registry, "DeregisterImage", pin_much_later)
    assert pruned(registry)[1] == "pinned"


def test_a_mark_that_lapsed_is_set_again_before_the_image_goes(registry, ids, skip):
    def at_each_removal(region, arguments):
        assert "A prune is removing" in registry.run("pin", arguments["ImageId"], code=1).err
        skip(20)

    registry.before["DeregisterImage"] = at_each_removal
    pruned(registry)
    assert registry.names() == [f"web-{version(3)}"]


def test_a_prune_that_fails_lifts_the_marks_of_what_it_has_not_touched(registry, ids):
    def refuse():
        raise Refused("InternalError")

    once(registry, "DeregisterImage", refuse)
    registry.run("prune", "web", "--keep", "1", "--yes", code=1)
    assert list(registry.stored(LEDGER)["condemned"]) == [version(2)]


def test_a_prune_does_not_lift_the_mark_that_another_relies_on(registry, ids):
    def a_second_prune_comes_and_goes():
        pruned(registry, deprecate=True)
        assert "A prune is removing" in registry.run("pin", ids[2], code=1).err

    once(registry, "DeregisterImage", a_second_prune_comes_and_goes)
    pruned(registry)
    assert registry.names() == [f"web-{version(3)}"]


def test_a_deprecated_image_can_be_launched_at_once(registry, ids):
    pruned(registry, deprecate=True)
    assert registry.stored(LEDGER)["condemned"] == {}


def test_a_copy_that_starts_just_before_its_original_goes_is_removed_too(registry, ids):
    once(registry, "DeregisterImage", lambda: publish_to_a_new_region(registry, ids[2], State="pending"))
    pruned(registry)
    assert registry.names(WEST) == []


def test_an_original_stays_if_it_comes_into_use_during_a_pause_after_its_copy_went(registry, ids, skip, caplog):
    def use_during_a_pause():
        run_an_instance(registry, ids[2])
        skip(1)

    registry.run("publish", ids[2], "--to-region", WEST)
    once(registry, "DeregisterImage", use_during_a_pause)
    assert "instance i-1" in pruned(registry)[2]
    assert f"--to-region {WEST}` makes another" in caplog.text
    assert registry.json("publish", ids[2], "--to-region", WEST)["copied"] == [WEST]


def test_many_images_share_few_readings(registry, monkeypatch):
    monkeypatch.setattr(retirement, "_MOST_READINGS", 2)
    moment = times.now()
    monkeypatch.setattr(times, "now", lambda: moment)
    for number in range(1, 42):
        registry.add(number)
    pruned(registry, include_shared=True)
    assert len(registry.names()) == 1
    assert len(registry.scripted.asked("DescribeInstances")) < 10


def test_a_claim_keeps_an_image_before_anything_shows_its_use(registry, ids):
    with using(registry, ids[1]):
        assert "user/ada is using it" in pruned(registry)[1]
    assert pruned(registry)[1] == ""


def test_a_publish_under_way_keeps_its_image(registry, ids):
    once(registry, "CopyImage", lambda: pruned(registry))
    registry.run("publish", ids[1], "--to-region", WEST)
    assert OLDEST in registry.names()


def test_a_prune_waits_for_listings_to_show_what_was_just_launched(registry, ids):
    def lagging(**_):
        return reservations(instance("i-1") | {"ImageId": ids[1]}) if registry.scripted.now > 100 else {}

    with using(registry, ids[1]):
        registry.scripted.answers["DescribeInstances"] = lagging
    assert "instance i-1" in pruned(registry)[1]


def test_the_claim_of_a_command_that_died_lapses(registry, ids):
    claim = {"version": version(1), "who": "ada", "until": "2026-01-01T00:00:00Z", "ended": False}
    registry.store("recipes/web/claims.json", {"claims": {"a": claim}})
    assert pruned(registry)[1] == ""


def test_a_command_that_lives_renews_its_claim(registry, ids, skip, monkeypatch):
    monkeypatch.setattr(claims, "_RENEWED_AFTER_SECONDS", 0.01)
    with using(registry, ids[1]):
        skip(60)
        while not claims.read(Record(registry.cloud), "web"):
            os.sched_yield()
        assert "is using it" in pruned(registry)[1]


@pytest.mark.parametrize("region", [HOME, WEST])
@pytest.mark.parametrize("record", ["readable", "denied", "damaged"])
def test_a_marked_version_cannot_be_put_to_use(registry, ids, region, record):
    def deny(region, arguments):
        raise Refused("AccessDenied")

    def try_to_use():
        marked = registry.stored(LEDGER)
        if record == "denied":
            registry.before |= {"GetObject": deny, "PutObject": deny}
        if record == "damaged":
            registry.store(LEDGER, {})
        with pytest.raises(BakeryError, match="A prune is removing"), claims.using(cloud, image):
            pytest.fail("The block ran.")
        registry.before.clear()
        registry.store(LEDGER, marked)

    registry.run("publish", ids[1], "--to-region", WEST)
    cloud = registry.cloud.in_region(region)
    image = resolve.resolve(cloud, OLDEST)
    once(registry, "DeregisterImage", try_to_use)
    pruned(registry)


def test_an_image_can_be_used_without_access_to_s3(registry, ids):
    def deny(region, arguments):
        raise Refused("AccessDenied")

    registry.before |= {"GetObject": deny, "PutObject": deny}
    with using(registry, ids[1]):
        run_an_instance(registry, ids[1])
    registry.before.clear()
    assert "instance i-1" in pruned(registry)[1]


def test_a_use_fails_if_a_prune_that_reads_no_claims_marks_the_version_meanwhile(registry, ids):
    with pytest.raises(BakeryError, match="A prune is removing"), using(registry, ids[1]):
        registry.store(LEDGER, documents.ledger(condemned={version(1): times.iso()}))


def test_a_use_fails_if_it_was_paused_until_the_image_and_its_mark_were_gone(registry, ids, skip):
    def pause_through_a_whole_prune():
        skip(20)
        pruned(registry)
        skip(20)

    with pytest.raises(BakeryError, match="has just been removed"), using(registry, ids[1]):
        pause_through_a_whole_prune()


def test_a_marked_version_is_neither_copied_nor_shared(registry, ids):
    registry.store(LEDGER, documents.ledger(condemned={version(1): times.iso()}))
    assert "A prune is removing" in registry.run("publish", ids[1], "--share", "222222222222", code=1).err
    assert not registry.permissions
