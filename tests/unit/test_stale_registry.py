"""Versions, copies, channels and prunes while EC2's listings are out of date."""

import pytest

from bakery.aws import tags
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.registry import fresh, promotion, prune, publish, resolve
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.registry.retention import Policy
from tests.scripted import ami, filter_of, in_turn, instance, refuse, reservations
from tests.unit import documents

WEST = "us-west-2"
TODAY = times.now().strftime("%Y%m%d")
OLD, MIDDLE, NEW = (ami(f"ami-{number}", f"web-20260101.{number}") for number in (1, 2, 3))
AS_COPY = {tags.HOME: "us-east-1", tags.SOURCE: "ami-1"}


def images(*raws):
    return {"Images": list(raws)}


def list_ready(scripted, *listings):
    """Only the listing of ready images shows anything."""
    answer = in_turn(*(images(*listing) for listing in listings))
    scripted.answers["DescribeImages"] = lambda **asked: answer() if filter_of(asked, f"tag:{tags.STATE}") else {}


def store_ledger(scripted, edge=(), **more):
    moves = [documents.move(raw["Name"].removeprefix("web-"), raw["ImageId"]) for raw in edge]
    scripted.store("recipes/web/ledger.json", documents.ledger(channels={"edge": moves} if moves else {}, **more))


def pruned(scripted, keep):
    prune.prune(Record(scripted.cloud), "web", Policy(keep, include_shared=True), act=True)
    return [asked["ImageId"] for asked in scripted.asked("DeregisterImage")]


def published(scripted):
    scripted.answers["DescribeRegions"] = {"Regions": [{"RegionName": WEST}]}
    return publish.publish(Record(scripted.cloud), Image.of(OLD, "us-east-1"), [WEST], [])


def test_a_version_whose_name_another_account_shares_is_passed_over(scripted):
    theirs = ami("ami-9", f"web-{TODAY}.1")
    scripted.answers["DescribeImages"] = lambda **asked: (
        images(theirs) if "Owners" not in asked and filter_of(asked, "name") == [theirs["Name"]] else {}
    )
    assert Record(scripted.cloud).reserve_version("web") == f"{TODAY}.2"


def test_a_channel_resolves_once_listings_show_its_image_as_ready(scripted):
    parameter = {"Name": "/bakery/web/latest", "Value": "ami-1"}
    scripted.answers |= {"GetParameter": {"Parameter": parameter}, "GetParametersByPath": {"Parameters": [parameter]}}
    building = images(ami("ami-1", OLD["Name"], tags.BUILDING))
    scripted.answers["DescribeImages"] = in_turn("InvalidAMIID.NotFound", *[building] * 10, images(OLD))
    assert resolve.resolve(scripted.cloud, "web").ami_id == "ami-1"


def test_an_image_that_this_command_has_seen_resolves_after_listings_went_backwards(scripted):
    listed = images(ami("ami-00000001", OLD["Name"]))
    scripted.answers["DescribeImages"] = in_turn(listed, *["InvalidAMIID.NotFound"] * 10, listed)
    assert resolve.resolve(scripted.cloud, "ami-00000001") == resolve.resolve(scripted.cloud, "ami-00000001")


def test_a_version_with_a_new_manifest_resolves_once_it_is_listed(scripted):
    scripted.store(f"images/web/{TODAY}.1/manifest.json", {"ami_id": "ami-1"})
    list_ready(scripted, *[[]] * 10, [ami("ami-1", f"web-{TODAY}.1")])
    assert resolve.resolve(scripted.cloud, f"web:{TODAY}.1").ami_id == "ami-1"


def test_a_version_that_never_existed_is_refused_after_a_few_listings(scripted):
    with pytest.raises(BakeryError, match="no image of web"):
        resolve.resolve(scripted.cloud, f"web:{TODAY}.1")
    assert len(scripted.asked("DescribeImages")) < 10


@pytest.mark.parametrize(("fingerprint", "found"), [("same", ["ami-1"]), ("other", [])])
def test_the_image_of_the_last_build_is_awaited_only_for_its_own_fingerprint(scripted, fingerprint, found):
    just_built = documents.move("20260101.1", "ami-1", "build", when=times.iso())
    scripted.store("recipes/web/ledger.json", documents.ledger(channels={"latest": [just_built]}))
    scripted.store("images/web/20260101.1/manifest.json", documents.manifest(fingerprint="same"))
    scripted.answers["DescribeImages"] = in_turn({}, {}, images(OLD))
    assert [image.ami_id for image in fresh.with_fingerprint(scripted.cloud, "web", fingerprint)] == found


def test_a_rollback_does_not_pass_over_an_image_that_one_listing_lacks(scripted):
    store_ledger(scripted, [OLD, MIDDLE, NEW])
    list_ready(scripted, [OLD, NEW], [OLD, MIDDLE, NEW], [OLD, NEW])
    scripted.answers["GetParameter"] = {"Parameter": {"Value": "ami-2"}}
    assert promotion.rollback(Record(scripted.cloud), "web", "edge").image.ami_id == "ami-2"


def test_a_copy_is_followed_by_its_id_and_not_taken_for_a_stranger_before_its_tags_show(scripted):
    untagged = ami("ami-c", OLD["Name"], Tags=[], State="pending")
    ready = ami("ami-c", OLD["Name"], marks=AS_COPY)
    after_copying = in_turn("InvalidAMIID.NotFound", images(untagged), {}, images(ready))
    scripted.answers["DescribeImages"] = lambda **asked: after_copying() if scripted.asked("CopyImage") else {}
    scripted.answers["CopyImage"] = {"ImageId": "ami-c"}
    result = published(scripted)
    assert result.failed == {}
    assert result.copied == [WEST]
    assert result.regions[WEST] == "ami-c"


def test_a_second_publish_copies_nothing_although_no_listing_by_name_shows_the_copy(scripted):
    ready = ami("ami-c", OLD["Name"], marks=AS_COPY)
    scripted.answers["DescribeImages"] = lambda **asked: images(ready) if "ImageIds" in asked else {}
    scripted.answers["CopyImage"] = {"ImageId": "ami-c"}
    published(scripted)
    assert published(scripted).copied == []
    assert len(scripted.asked("CopyImage")) == 1


def test_a_disabled_copy_is_not_replaced(scripted):
    disabled = ami("ami-c", OLD["Name"], marks=AS_COPY, State="disabled")
    scripted.store("recipes/web/copies.json", {"copies": {"20260101.1": {WEST: "ami-c"}}, "spent": []})
    scripted.answers["DescribeImages"] = lambda **asked: images(disabled) if asked.get("IncludeDisabled") else {}
    assert "is disabled" in published(scripted).failed[WEST]
    assert scripted.asked("CopyImage") == []


def test_a_failed_copy_that_is_still_listed_does_not_fail_its_replacement(scripted):
    copies = {"ami-bad": ami("ami-bad", OLD["Name"], marks=AS_COPY, State="failed")}
    copies["ami-c"] = ami("ami-c", OLD["Name"], marks=AS_COPY)
    scripted.answers["DescribeImages"] = lambda **asked: images(copies[asked.get("ImageIds", ["ami-bad"])[0]])
    scripted.answers["CopyImage"] = {"ImageId": "ami-c"}
    assert published(scripted).regions[WEST] == "ami-c"
    assert [asked["ImageId"] for asked in scripted.asked("DeregisterImage")] == ["ami-bad"]


def test_an_image_of_that_name_that_is_no_copy_is_left_alone(scripted):
    scripted.answers["DescribeImages"] = images(ami("ami-x", OLD["Name"]))
    assert "is not a copy of this image" in published(scripted).failed[WEST]
    assert scripted.asked("CopyImage") == scripted.asked("DeregisterImage") == []


def test_a_prune_spares_an_image_whose_new_instance_only_one_listing_shows(scripted):
    list_ready(scripted, [OLD, MIDDLE, NEW])
    scripted.answers["DescribeInstances"] = in_turn({}, {}, reservations(instance("i-1") | {"ImageId": "ami-2"}), {})
    assert pruned(scripted, keep=1) == ["ami-1"]


def test_an_image_that_was_just_pruned_and_is_still_listed_takes_no_place_among_the_newest(scripted):
    store_ledger(scripted, condemned={"20260101.3": times.iso()})
    list_ready(scripted, [OLD, MIDDLE, NEW])
    assert pruned(scripted, keep=1) == ["ami-1"]


def test_a_prune_removes_a_recorded_copy_that_no_listing_by_tags_shows(scripted):
    def describe(**asked):
        if "ImageIds" in asked:
            return images(ami("ami-c", OLD["Name"], marks=AS_COPY))
        return images(OLD, NEW) if filter_of(asked, f"tag:{tags.STATE}") else {}

    scripted.store("recipes/web/copies.json", {"copies": {"20260101.1": {WEST: "ami-c"}}, "spent": []})
    scripted.answers["DescribeImages"] = describe
    assert pruned(scripted, keep=1) == ["ami-c", "ami-1"]


@pytest.mark.parametrize("code", ["InvalidAMIID.Unavailable", "UnauthorizedOperation"])
def test_a_prune_passes_over_an_image_that_is_gone_but_was_still_listed(scripted, code):
    list_ready(scripted, [OLD, NEW])
    scripted.answers |= {"DeregisterImage": refuse(code), "DescribeImageAttribute": refuse("InvalidAMIID.NotFound")}
    rows = prune.prune(Record(scripted.cloud), "web", Policy(keep=1), act=True)
    assert [row.image.ami_id for row in rows if row.done] == ["ami-1"]


def test_a_prune_that_may_not_deregister_fails(scripted):
    scripted.answers["DescribeImages"] = lambda **asked: (
        images(OLD, NEW) if filter_of(asked, f"tag:{tags.STATE}") or "ImageIds" in asked else {}
    )
    scripted.answers["DeregisterImage"] = refuse("UnauthorizedOperation")
    with pytest.raises(Exception, match="UnauthorizedOperation"):
        pruned(scripted, keep=1)
