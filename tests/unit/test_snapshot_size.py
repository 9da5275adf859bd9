"""The real size of an image's snapshots, from EC2's answer to `bakery show`."""

import pytest

from bakery.aws import amis
from tests.scripted import ami, refuse

GIB = 2**30
ONE_DISK = ami("ami-1", "web-20260101.1")
TWO_DISKS = {"BlockDeviceMappings": [{"Ebs": {"SnapshotId": "snap-1"}}, {"Ebs": {"SnapshotId": "snap-2"}}]}


def snapshots(*sizes):
    known = [{} if size is None else {"FullSnapshotSizeInBytes": size} for size in sizes]
    return {"Snapshots": [{"VolumeSize": 60, **size} for size in known]}


def test_the_size_is_that_of_the_blocks_of_all_disks(scripted):
    scripted.answers["DescribeSnapshots"] = snapshots(7 * GIB, 2 * GIB)
    assert amis.snapshot_bytes(scripted.cloud, TWO_DISKS) == 9 * GIB
    assert scripted.asked("DescribeSnapshots") == [{"SnapshotIds": ["snap-1", "snap-2"]}]


@pytest.mark.parametrize("answer", [snapshots(GIB, None), snapshots(GIB, 0), snapshots(GIB)])
def test_a_part_of_the_size_is_not_given_as_the_whole(scripted, answer):
    scripted.answers["DescribeSnapshots"] = answer
    assert amis.snapshot_bytes(scripted.cloud, TWO_DISKS) is None


@pytest.mark.parametrize("code", ["UnauthorizedOperation", "InvalidSnapshot.NotFound", "RequestLimitExceeded"])
def test_a_refusal_leaves_the_size_unknown(scripted, code):
    scripted.answers["DescribeSnapshots"] = refuse(code)
    assert amis.snapshot_bytes(scripted.cloud, ONE_DISK) is None


def test_an_image_without_snapshots_does_not_list_everybodys(scripted):
    assert amis.snapshot_bytes(scripted.cloud, {}) is None
    assert not scripted.asked("DescribeSnapshots")


def test_show_gives_the_size(registry):
    ami_id = registry.add(1, manifest={"snapshot_bytes": 25 * GIB // 2})
    assert "\nsnapshot    12.5 GiB\n" in registry.run("show", ami_id).out
    assert registry.json("show", ami_id)["snapshot_bytes"] == 25 * GIB // 2


@pytest.mark.parametrize("manifest", [{}, {"snapshot_bytes": None}])
def test_show_makes_up_no_size(registry, manifest):
    assert "snapshot" not in registry.run("show", registry.add(1, manifest=manifest)).out
