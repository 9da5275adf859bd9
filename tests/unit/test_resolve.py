"""The spellings of an image, and what `resolve` and `images` print."""

import json

import pytest

from bakery.aws import tags
from bakery.registry import admission
from tests.unit.fake_registry import HOME, version


@pytest.fixture
def latest(registry):
    ami_id = registry.add(1)
    registry.run("promote", ami_id, "latest")
    registry.scripted.calls.clear()
    return ami_id


@pytest.mark.parametrize("spelling", ["web", "web:latest", f"web:{version(1)}", f"web-{version(1)}", "ami-00000001"])
def test_every_spelling_resolves(registry, latest, spelling):
    assert registry.run("resolve", spelling).out == f"{latest}\n"


def test_the_name_format_prints_the_name_of_the_ami(registry, latest):
    assert registry.run("resolve", "web", "--format", "name").out == f"web-{version(1)}\n"


def test_the_regions_format_needs_neither_the_bucket_nor_the_identity(registry, latest):
    assert json.loads(registry.run("resolve", "web", "--format", "regions").out) == {HOME: latest}
    assert {operation for operation, _ in registry.scripted.calls} == {"GetParameter", "DescribeImages"}


def test_an_unknown_channel_gets_a_list_of_what_exists(registry, latest):
    assert f"Channels: latest. Newest versions: {version(1)}." in registry.run("resolve", "web:stabel", code=1).err


def test_an_unknown_recipe_gets_a_suggestion(registry, latest):
    assert "Did you mean 'web'?" in registry.run("resolve", "weeb", code=1).err


def test_versions_sort_by_number(registry):
    for number in (9, 10, 2):
        registry.add(number)
    assert [row["version"] for row in registry.json("images", "web")] == [version(2), version(9), version(10)]


@pytest.mark.parametrize(
    "flaw",
    [{"marks": {tags.STATE: tags.BUILDING}}, {"Tags": []}, {"Name": "a copy by hand"}, {"State": "pending"}],
    ids=["not boot-tested", "not tagged", "renamed", "not available"],
)
def test_only_our_own_tested_images_count(registry, flaw):
    ami_id = registry.add(1, **flaw)
    assert registry.json("images") == []
    registry.run("resolve", ami_id, code=1)
    registry.run("resolve", f"web:{version(1)}", code=1)


@pytest.fixture
def shared(registry):
    """Two images as another account sees them: with a description, and without tags."""
    return [registry.add(number, Tags=[], Description=admission.description("f0", "ubuntu")) for number in (10, 9)]


def test_the_newest_image_of_another_account_resolves_by_its_description(registry, shared):
    theirs = registry.json("resolve", "web", "--owner", "222222222222")
    assert theirs["ami_id"] == shared[0]
    assert theirs["ssh_user"] == "ubuntu"


def test_a_version_that_another_account_does_not_share_gets_those_that_it_does(registry, shared):
    error = registry.run("resolve", f"web:{version(1)}", "--owner", "222222222222", code=1).err
    assert f"It shares: {version(9)}, {version(10)}." in error
