"""What `doctor` and `images` say about channels and ledgers."""

import pytest

from bakery.project import doctor
from tests.unit.fake_registry import HOME, WEST, version

PARAMETER = "/bakery/web/edge"


@pytest.fixture
def target(registry):
    """The id of the image on the channel `edge`."""
    ami_id = registry.add(1)
    registry.run("promote", ami_id, "edge")
    return ami_id


def findings(registry):
    return [diagnosis for diagnosis in doctor.examine_registry(registry.cloud) if diagnosis.status != "ok"]


def test_sound_channels_are_ok_also_where_a_region_lacks_the_version(registry, target):
    registry.run("publish", target, "--to-region", WEST)
    registry.run("promote", registry.add(2), "edge")
    assert findings(registry) == []


@pytest.mark.parametrize("region", [HOME, WEST])
def test_a_parameter_that_is_gone_is_found_and_its_fix_works(registry, target, region):
    registry.run("publish", target, "--to-region", WEST)
    del registry.parameters[region][PARAMETER]
    [finding] = findings(registry)
    assert f"{PARAMETER} in {region} is gone" in finding.detail
    registry.run(*finding.fix.split("`")[1].split()[1:])
    assert findings(registry) == []


def test_a_parameter_that_disagrees_with_the_ledger_is_found(registry, target):
    other = registry.add(2)
    registry.parameters[HOME][PARAMETER] = other
    [finding] = findings(registry)
    assert f"web:edge at {version(1)}, but its parameter {PARAMETER} in {HOME} is {other}" in finding.detail


def test_a_channel_whose_image_is_gone_is_found(registry, target):
    del registry.amis[HOME][target]
    [finding] = findings(registry)
    assert f"web:edge is dangling: it points at {target}" in finding.detail


def test_a_listing_warns_of_a_dangling_channel(registry, target, caplog):
    registry.run("promote", registry.add(2), "latest")
    del registry.amis[HOME][target]
    assert len(registry.json("images")) == 1
    [warning] = caplog.messages
    assert "web:edge is dangling" in warning


def test_a_lost_ledger_is_found(registry, target):
    registry.delete("recipes/web/ledger.json")
    [finding] = findings(registry)
    assert "bakery restore-ledger web" in finding.fix


def test_a_bucket_without_versions_is_a_warning(registry, target):
    registry.versioning = {}
    [finding] = findings(registry)
    assert finding.status == "warning"
    assert "put-bucket-versioning" in finding.fix


@pytest.mark.parametrize("damage", [b"{", b'{"schema": 1}'])
@pytest.mark.parametrize(
    "key", ["recipes/bad/ledger.json", "recipes/bad/copies.json", "recipes/bad/claims.json", "witnesses/bad.json"]
)
def test_a_damaged_document_is_named_and_stops_no_other_recipe(registry, target, key, damage):
    registry.add(1, recipe="bad")
    registry.run("promote", registry.add(2, recipe="bad"), "edge")
    registry.scripted.objects[key] = damage
    del registry.parameters[HOME][PARAMETER]

    damaged, astray = findings(registry)
    assert f"{key} is damaged" in damaged.detail
    assert PARAMETER in astray.detail
    assert f"{key} is damaged" in registry.run("prune", "bad", "--keep", "1", "--yes", code=1).err
    assert len(registry.json("images")) == 3
    registry.run("prune", "web", "--keep", "1", "--yes")


@pytest.mark.parametrize("name", ["manifest.json", "verdicts.json", "bisections/1.json"])
@pytest.mark.parametrize("number", [1, 2], ids=["a channel's", "the newest"])
def test_damage_to_the_documents_of_an_image_in_use_is_found(registry, target, number, name):
    registry.add(2)
    key = f"images/web/{version(number)}/{name}"
    registry.scripted.objects[key] = b'{"schema": 1, "reci'
    [finding] = findings(registry)
    assert f"{key} is damaged" in finding.detail
