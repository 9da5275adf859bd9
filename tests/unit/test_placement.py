"""What differs between accounts and regions: a reservation's placement group, and the owner of Amazon's images."""

import pytest

from bakery.aws import reservation
from bakery.core.errors import BadInput
from bakery.recipe import base_image
from bakery.recipe.load import load
from tests.scripted import ACCOUNT, ami

US_EAST, AF_SOUTH = "137112412989", "210953353124"


def in_group(account, **more):
    return {"PlacementGroupArn": f"arn:aws:ec2:us-east-1:{account}:placement-group/rack:7", **more}


def test_a_reservation_in_our_placement_group_names_it(scripted):
    assert reservation.placement(scripted.cloud, in_group(ACCOUNT)) == {"GroupName": "rack:7"}


def test_a_placement_group_of_another_account_goes_by_its_id(scripted):
    scripted.answers["DescribePlacementGroups"] = {"PlacementGroups": [{"GroupId": "pg-1"}]}
    assert reservation.placement(scripted.cloud, in_group("222222222222")) == {"GroupId": "pg-1"}


def test_a_placement_group_that_is_not_shared_is_refused(scripted):
    with pytest.raises(BadInput, match="Ask 222222222222 to share"):
        reservation.placement(scripted.cloud, in_group("222222222222"))


def test_a_capacity_block_takes_no_placement_group(scripted):
    assert reservation.placement(scripted.cloud, in_group(ACCOUNT, ReservationType="capacity-block")) is None


def publish_as_amazon(scripted, owner):
    image = ami("ami-1", "al2023-ami-1", OwnerId=owner, RootDeviceName="/dev/xvda")
    image |= {"Architecture": "x86_64", "RootDeviceType": "ebs"}
    scripted.answers["DescribeImages"] = lambda **asked: {
        "Images": [image] if {owner, "amazon"} & set(asked["Owners"]) else []
    }


@pytest.mark.parametrize(("locked_in", "built_in"), [(US_EAST, AF_SOUTH), (AF_SOUTH, US_EAST)])
def test_a_pin_of_amazon_linux_holds_where_amazon_has_another_account(scripted, project, locked_in, built_in):
    project.recipe("r", "os: amzn2023")
    publish_as_amazon(scripted, built_in)
    assert base_image.pinned(scripted.cloud, load("r"), locked_in, "al2023-ami-1").owner == built_in


def test_amazon_linux_is_found_by_name_in_an_opt_in_region(scripted, project):
    project.recipe("r", "os: amzn2")
    publish_as_amazon(scripted, AF_SOUTH)
    assert base_image.newest(scripted.cloud, load("r")).owner == AF_SOUTH


def test_a_pin_of_another_owner_never_moves_to_amazons_image(scripted, project):
    project.recipe("r", "os: amzn2023\nbase: {name: al2023-*, owner: '222222222222'}")
    publish_as_amazon(scripted, AF_SOUTH)
    with pytest.raises(BadInput, match="is not in us-east-1"):
        base_image.pinned(scripted.cloud, load("r"), "222222222222", "al2023-ami-1")
