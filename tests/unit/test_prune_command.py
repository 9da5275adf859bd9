"""`prune` from its command line to the account: what it finds in use, and what it removes."""

import pytest

from bakery.aws import tags
from tests.scripted import Refused, instance, reservations
from tests.unit import documents
from tests.unit.fake_registry import HOME, WEST, version

PRUNE = ("prune", "web", "--keep", "1")
BOTH = [f"web-{version(1)}", f"web-{version(2)}"]


@pytest.fixture
def old(registry):
    """The id of the older of two images."""
    ami_id = registry.add(1)
    registry.add(2)
    return ami_id


def reasons_to_keep_old(registry, *flags):
    rows = registry.json(*PRUNE, "--yes", *flags)
    return "; ".join(rows[-1]["reasons"])


def add_launch_template(registry, image):
    registry.scripted.answers |= {
        "DescribeLaunchTemplates": {"LaunchTemplates": [{"LaunchTemplateId": "lt-1", "LaunchTemplateName": "fleet"}]},
        "DescribeLaunchTemplateVersions": {
            "LaunchTemplateVersions": [{"VersionNumber": 1, "LaunchTemplateData": {"ImageId": image}}]
        },
    }


def test_without_yes_it_only_lists(registry, old):
    assert [row["action"] for row in registry.json(*PRUNE)] == ["keep", "delete"]
    assert registry.names() == BOTH


def test_an_image_goes_with_its_copies_and_no_other_recipe_is_touched(registry, old):
    registry.add(1, recipe="web-base")
    registry.run("publish", old, "--to-region", WEST)
    registry.run(*PRUNE, "--yes")
    assert registry.names() == [f"web-{version(2)}", f"web-base-{version(1)}"]
    assert registry.names(WEST) == []


def test_what_was_removed_goes_to_wandb(registry, old):
    registry.run(*PRUNE, "--yes")
    assert registry.runs[-1].config["removed"] == [version(1)]


def test_a_pruned_image_keeps_its_manifest(registry, old):
    registry.run(*PRUNE, "--yes")
    shown = registry.json("show", f"web:{version(1)}")
    assert not shown["available"]
    assert shown["ami_id"] == old


def test_a_channel_keeps_its_target(registry, old):
    registry.run("promote", old, "edge")
    assert reasons_to_keep_old(registry) == "channel edge"


def test_a_channel_keeps_what_a_rollback_returns_to(registry, old):
    registry.run("promote", old, "edge")
    registry.run("promote", f"web:{version(2)}", "edge")
    assert reasons_to_keep_old(registry) == "a rollback of edge returns to it"


def test_a_pin_keeps_an_image_until_it_is_taken_off(registry, old):
    registry.run("pin", old)
    assert reasons_to_keep_old(registry) == "pinned"
    registry.run("unpin", old)
    assert reasons_to_keep_old(registry) == ""


def test_a_child_keeps_its_parent(registry, old):
    registry.add(1, recipe="young", marks={tags.PARENT: f"web:{version(1)}"})
    assert reasons_to_keep_old(registry) == f"parent of young-{version(1)}"


def test_a_shared_image_stays_unless_that_is_waived(registry, old):
    registry.run("publish", old, "--share", "arn:aws:organizations::222222222222:organization/o-abcdefghij")
    assert reasons_to_keep_old(registry) == f"shared in {HOME}"
    assert reasons_to_keep_old(registry, "--include-shared") == ""


def test_protection_from_deregistration_keeps_an_image(registry, old):
    registry.amis[HOME][old]["DeregistrationProtection"] = "enabled-without-cooldown"
    assert "protected from deregistration" in reasons_to_keep_old(registry)


def test_a_stopped_instance_keeps_its_image(registry, old):
    registry.scripted.answers["DescribeInstances"] = reservations(instance("i-1", "stopped") | {"ImageId": old})
    assert "used by stopped instance i-1" in reasons_to_keep_old(registry)


def test_a_launch_configuration_keeps_its_image(registry, old):
    configurations = [{"ImageId": old, "LaunchConfigurationName": "asg"}]
    registry.scripted.answers["DescribeLaunchConfigurations"] = {"LaunchConfigurations": configurations}
    assert "used by launch configuration asg" in reasons_to_keep_old(registry)


def test_a_launch_template_keeps_the_image_that_its_parameter_names(registry, old):
    registry.parameters[HOME]["/team/image"] = old
    add_launch_template(registry, "resolve:ssm:/team/image")
    assert "used by launch template fleet version 1" in reasons_to_keep_old(registry)


def test_the_use_of_a_copy_keeps_the_original(registry, old):
    add_launch_template(registry, registry.json("publish", old, "--to-region", WEST)["regions"][WEST])
    assert f"fleet version 1 in {WEST}" in reasons_to_keep_old(registry)


def test_an_image_that_is_not_old_enough_stays(registry, old):
    assert reasons_to_keep_old(registry, "--older-than", "3650d") == "not old enough"


def test_an_image_that_is_promoted_while_the_prune_looks_stays(registry, old):
    def promote(region, arguments):
        registry.store("recipes/web/ledger.json", documents.ledger(channels={"edge": [documents.move(ami_id=old)]}))

    registry.before["DescribeImageAttribute"] = promote
    assert reasons_to_keep_old(registry) == "channel edge"
    assert registry.names() == BOTH


def test_an_image_is_marked_in_the_ledger_before_it_is_removed(registry, old):
    marked = []
    registry.before["DeregisterImage"] = lambda *_: marked.extend(
        registry.stored("recipes/web/ledger.json")["condemned"]
    )
    registry.run(*PRUNE, "--yes")
    assert marked == [version(1)]


def test_nothing_is_removed_if_a_region_cannot_be_read(registry, old):
    def deny_in_the_west(region, arguments):
        if region == WEST:
            raise Refused("UnauthorizedOperation")

    registry.run("publish", old, "--to-region", WEST)
    registry.before["DescribeInstances"] = deny_in_the_west
    assert "nothing is removed" in registry.run(*PRUNE, "--yes", code=1).err
    assert registry.names() == BOTH


def test_nothing_is_removed_if_the_record_is_in_another_bucket(registry, old):
    registry.add(3, marks={tags.BUCKET: "theirs"})
    assert "nothing is removed" in registry.run(*PRUNE, "--yes", code=2).err


def test_nothing_is_removed_if_the_ledger_is_damaged(registry, old):
    registry.store("recipes/web/ledger.json", {"channels": {}, "regions": [], "condemned": {}})
    assert "ledger.json is damaged: pinned is missing" in registry.run(*PRUNE, "--yes", code=1).err
    assert registry.names() == BOTH


def test_deprecating_hides_instead_of_deleting(registry, old):
    registry.run(*PRUNE, "--deprecate", "--yes")
    assert [row["version"] for row in registry.json("images")] == [version(2)]
    assert len(registry.json("images", "--all")) == 2


@pytest.mark.parametrize("command", [("images", "web"), ("prune", "web", "--keep", "1", "--include-shared")])
def test_listing_makes_no_call_for_each_image(registry, old, command):
    def calls():
        registry.scripted.calls.clear()
        registry.run(*command)
        return len(registry.scripted.calls)

    for_two = calls()
    for number in range(3, 20):
        registry.add(number)
    assert calls() == for_two


def test_only_an_image_that_would_go_is_asked_whether_it_is_shared(registry, old):
    registry.run(*PRUNE)
    assert [asked["ImageId"] for asked in registry.scripted.asked("DescribeImageAttribute")] == [old]
