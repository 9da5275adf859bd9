"""The tags of an image that a build reuses."""

import pytest

from bakery.aws import tags
from bakery.registry import listing, retagging
from bakery.registry.record import Record
from tests.unit import documents
from tests.unit.fake_registry import HOME, registry

__all__ = ["registry"]


@pytest.fixture
def reuse(registry):
    """Reuses an image that was baked with the tag `team`, and that someone has tagged `backup`. Gives its tags."""
    resolved = documents.manifest()["resolved_recipe"] | {"tags": {"team": "infra"}}
    marks = {"team": "infra", "backup": "yes", tags.TARGET: "p4d.24xlarge"}
    ami_id = registry.add(1, marks=marks, manifest={"resolved_recipe": resolved})
    raw = registry.amis[HOME][ami_id]

    def delete(Resources, Tags):
        raw["Tags"] = [tag for tag in raw["Tags"] if {"Key": tag["Key"]} not in Tags]
        return {}

    registry.scripted.answers["DeleteTags"] = delete

    def reuse(own_tags, target="p4d.24xlarge"):
        retagging.match(Record(registry.cloud), listing.by_id(registry.cloud, ami_id), own_tags, target)
        return tags.of(raw)

    return reuse


def test_reordered_targets_change_the_default_instance_type(reuse):
    assert reuse({"team": "infra"}, "p5.48xlarge")[tags.TARGET] == "p5.48xlarge"


def test_a_tag_that_the_recipe_dropped_is_removed_and_other_peoples_stay(reuse):
    left = reuse({})
    assert "team" not in left
    assert left["backup"] == "yes"


def test_so_is_a_tag_that_an_earlier_reuse_added(reuse):
    assert reuse({"later": "1"})["later"] == "1"
    assert "later" not in reuse({})


def test_a_dropped_name_becomes_the_images_again(reuse):
    assert reuse({"Name": "mine"})["Name"] == "mine"
    assert reuse({})["Name"] == "web-20260101.1"
