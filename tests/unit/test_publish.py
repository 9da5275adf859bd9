"""Copying and sharing an image, and channels across regions."""

import json

import pytest

from bakery.aws import tags
from tests.scripted import ACCOUNT, Refused
from tests.unit.fake_registry import EUROPE, HOME, WEST, version

FRIEND = "222222222222"
TO_BOTH = ("--to-region", WEST, "--to-region", EUROPE)


@pytest.fixture
def original(registry):
    return registry.add(1, marks={"team": "infra", tags.RUN: "night"})


def refuse_copies_to(registry, refused_region):
    def refuse(region, arguments):
        if region == refused_region:
            raise Refused("UnsupportedOperation")

    registry.before["CopyImage"] = refuse


def test_a_copy_resolves_in_its_region(registry, original):
    regions = registry.json("publish", original, "--to-region", WEST)["regions"]
    assert registry.json("resolve", f"web:{version(1)}", "--region", WEST)["ami_id"] == regions[WEST]


def test_a_copy_is_encrypted_and_has_the_tags_but_not_those_of_the_run(registry, original):
    registry.run("publish", original, "--to-region", WEST)
    [copy] = registry.amis[WEST].values()
    assert registry.scripted.asked("CopyImage")[0]["Encrypted"]
    assert tags.of(copy)["team"] == "infra"
    assert tags.RUN not in tags.of(copy)


def test_a_copy_gets_the_channels_that_point_at_its_original(registry, original):
    registry.run("promote", original, "edge")
    regions = registry.json("publish", original, "--to-region", WEST)["regions"]
    assert registry.pointer("edge", WEST) == regions[WEST]


def test_every_region_can_list_the_ids_in_all_regions(registry, original):
    regions = registry.json("publish", original, *TO_BOTH)["regions"]
    printed = registry.run("resolve", f"web:{version(1)}", "--format", "regions", "--region", EUROPE)
    assert json.loads(printed.out) == regions
    assert regions.keys() == {HOME, WEST, EUROPE}


def test_a_region_that_fails_does_not_stop_the_others(registry, original):
    refuse_copies_to(registry, WEST)
    publication = registry.json("publish", original, *TO_BOTH, code=1)
    assert list(publication["failed"]) == [WEST]
    assert publication["copied"] == [EUROPE]


def test_a_second_run_finishes_the_rest_and_copies_nothing_twice(registry, original):
    refuse_copies_to(registry, WEST)
    registry.run("publish", original, *TO_BOTH, code=1)
    registry.before.clear()
    assert registry.json("publish", original, *TO_BOTH)["copied"] == [WEST]
    assert registry.copies_made == 2


def test_a_promotion_names_the_region_that_lacks_the_version(registry, original):
    newer = registry.add(2)
    registry.run("publish", original, *TO_BOTH)
    copies = registry.json("publish", newer, "--to-region", WEST)["regions"]
    assert list(registry.json("promote", newer, "edge")["lagging"]) == [EUROPE]
    assert registry.pointer("edge", WEST) == copies[WEST]


def test_a_rollback_reaches_the_other_regions(registry, original):
    newer = registry.add(2)
    copies = registry.json("publish", original, "--to-region", WEST)["regions"]
    registry.run("publish", newer, "--to-region", WEST)
    registry.run("promote", original, "edge")
    registry.run("promote", newer, "edge")
    registry.run("rollback", "web", "edge")
    assert registry.pointer("edge", WEST) == copies[WEST]


def test_sharing_covers_the_copies_that_were_made_earlier(registry, original):
    regions = registry.json("publish", original, "--to-region", WEST)["regions"]
    registry.run("publish", original, "--share", FRIEND)
    assert registry.permissions[original] == [{"UserId": FRIEND}]
    assert registry.permissions[regions[WEST]] == [{"UserId": FRIEND}]


@pytest.mark.parametrize("grantee", ["all", "*", "1234", f"arn:aws:iam::{FRIEND}:root"])
def test_nothing_makes_an_image_public(registry, original, grantee):
    assert "no image public" in registry.run("publish", original, "--share", grantee, code=2).err
    assert registry.scripted.asked("ModifyImageAttribute") == []


@pytest.mark.parametrize(
    ("settings", "flags", "words"),
    [
        ("", (), "nowhere to publish"),
        ("", ("--to-region", "us-moon-1"), "not a region of this account"),
        ("", ("--to-region", WEST, "--share", FRIEND), "could not be shared"),
        (f'kms_key = "arn:aws:kms:{HOME}:{ACCOUNT}:key/1234"', ("--to-region", WEST), "Add us-west-2 to `kms_keys`"),
    ],
    ids=["no place", "an unknown region", "the default key", "a key of another region"],
)
def test_a_publish_that_cannot_work_is_refused_before_it_starts(project, registry, original, settings, flags, words):
    project.write("bakery.toml", settings)
    assert words in registry.run("publish", original, *flags, code=2).err
    assert registry.copies_made == 0
    assert not registry.permissions


def test_a_key_alias_is_looked_for_in_the_region_of_the_copy(project, registry, original):
    project.write("bakery.toml", f'kms_key = "arn:aws:kms:{HOME}:{ACCOUNT}:alias/ours"\npublish_regions = ["{WEST}"]')
    registry.run("publish", original)
    assert registry.scripted.asked("CopyImage")[0]["KmsKeyId"] == f"arn:aws:kms:{WEST}:{ACCOUNT}:alias/ours"
