"""`prune` and the account's SSM parameters, and the copies whose original is gone."""

import pytest

from bakery.aws import tags
from tests.scripted import Refused
from tests.unit.fake_registry import EUROPE, HOME, WEST, version
from tests.unit.test_prune_command import BOTH, PRUNE, old, reasons_to_keep_old

__all__ = ["old"]


@pytest.mark.parametrize(
    "value", ["{id}", "ami-0123456789abcdef0,{id}", '{{"gpu": "{id}"}}', f"web-{version(1)}", f"x=web:{version(1)};"]
)
def test_a_parameter_keeps_the_image_that_it_names(registry, old, value):
    registry.parameters[HOME]["runner_ami"] = value.format(id=old)
    assert reasons_to_keep_old(registry) == f"used by parameter runner_ami in {HOME}"


@pytest.mark.parametrize("value", ["{id}123456789", f"web-{version(11)}", f"my-web-{version(1)}"])
def test_a_parameter_that_names_another_image_keeps_nothing(registry, old, value):
    registry.parameters[HOME]["/ci/ami"] = value.format(id=old)
    assert reasons_to_keep_old(registry) == ""


def test_a_parameter_that_names_a_copy_keeps_the_original(registry, old):
    registry.parameters[WEST]["/ci/ami"] = registry.json("publish", old, "--to-region", WEST)["regions"][WEST]
    assert reasons_to_keep_old(registry) == f"used by parameter /ci/ami in {WEST}"


def test_a_parameter_in_a_region_without_images_keeps_the_image_that_it_names(registry, old):
    registry.parameters[EUROPE][f"/amis/{HOME}"] = old
    assert reasons_to_keep_old(registry) == f"used by parameter /amis/{HOME} in {EUROPE}"


def test_a_closed_region_without_images_is_named_and_stops_nothing(registry, old, caplog):
    def deny_in_europe(region, arguments):
        if region == EUROPE:
            raise Refused("AccessDeniedException")

    registry.before["DescribeParameters"] = deny_in_europe
    assert reasons_to_keep_old(registry) == ""
    assert f"The parameters in {EUROPE} cannot be read" in caplog.text


def test_a_secure_string_is_never_read(registry, old):
    registry.parameters[HOME] |= {"/secret": old, "/plain": "x"}
    registry.secure_strings.add("/secret")
    registry.run(*PRUNE, "--yes")
    assert registry.scripted.asked("GetParameters") == [{"Names": ["/plain"], "WithDecryption": False}]


def test_a_parameter_that_changes_during_the_prune_is_read_again(registry, old):
    registry.parameters[HOME] |= {f"/team/{number:02}": "x" for number in range(25)}
    registry.before["CreateTags"] = lambda *_: registry.parameters[HOME].update({"/team/24": old})
    assert "parameter /team/24" in reasons_to_keep_old(registry)
    assert [len(asked["Names"]) for asked in registry.scripted.asked("GetParameters")] == [10, 10, 5, 1]


@pytest.mark.parametrize("operation", ["DescribeParameters", "GetParameters"])
def test_a_role_that_may_not_read_the_parameters_is_told_what_to_grant(registry, old, operation):
    def deny(region, arguments):
        raise Refused("AccessDeniedException")

    registry.parameters[HOME]["/plain"] = "x"
    registry.before[operation] = deny
    error = registry.run(*PRUNE, "--yes", code=1).err
    assert f"nothing is removed. The caller may not use ssm:{operation}" in error
    assert "aws/account.yaml" in error
    assert registry.names() == BOTH


@pytest.fixture
def orphan(registry, old):
    """The id of a copy whose original is gone."""
    copy = registry.json("publish", old, "--to-region", WEST)["regions"][WEST]
    del registry.amis[HOME][old]
    return copy


@pytest.mark.parametrize("state", [tags.READY, tags.COPYING])
def test_a_copy_whose_original_is_gone_is_removed(registry, orphan, state):
    registry.CreateTags(WEST, [orphan], tags.listed({tags.STATE: state}))
    row = registry.json(*PRUNE, "--yes")[-1]
    assert (row["ami_id"], row["region"], row["done"]) == (orphan, WEST, True)
    assert registry.names(WEST) == []


def test_an_orphan_is_removed_although_the_recipe_has_no_other_image(registry, orphan):
    registry.amis[HOME].clear()
    registry.run("prune", "web", "--keep", "0", "--yes")
    assert registry.names(WEST) == []


def test_an_orphan_that_is_in_use_stays(registry, orphan):
    registry.parameters[WEST]["/ci/ami"] = orphan
    assert reasons_to_keep_old(registry) == f"used by parameter /ci/ami in {WEST}"


def test_the_copy_of_a_disabled_image_is_no_orphan(registry, old):
    registry.run("publish", old, "--to-region", WEST)
    registry.amis[HOME][old]["State"] = "disabled"
    registry.run(*PRUNE, "--yes")
    assert registry.names(WEST) == BOTH[:1]
