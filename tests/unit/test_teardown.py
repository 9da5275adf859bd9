"""Clean-up while listings are stale, instances end slowly, and AWS refuses calls."""

import fcntl
from datetime import timedelta

import pytest

from bakery.aws import network, tags
from bakery.aws.lease import Lease
from bakery.cluster import lifetime
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.registry import admission, sweep
from bakery.remote.node import Node
from tests.scripted import Refused, ami, filter_of, in_turn, instance, refuse, reservations

EXPIRED = {tags.RUN: "ours", tags.LEASE: "abc", tags.EXPIRES: "2026-01-01T00:00:00Z"}
NAME = "web-20260101.1"
MANIFEST = "images/web/20260101.1/manifest.json"
GROUP = {"SecurityGroups": [{"GroupId": "sg-1", "Tags": tags.listed(EXPIRED)}]}
CLEAN_UPS = {
    "release": lambda cloud: Lease(cloud, times.now(), "abc", is_registered=admission.is_recorded).release(),
    "sweep of a run": lambda cloud: sweep.sweep(cloud, "ours", act=True),
    "sweep of what expired": lambda cloud: sweep.sweep(cloud, None, act=True),
}


@pytest.fixture
def lease(scripted):
    return Lease(scripted.cloud, times.now(), "abc", is_registered=admission.is_recorded)


@pytest.fixture
def powered_off(monkeypatch):
    names = []
    monkeypatch.setattr(lifetime, "power_off", lambda fleet, found: names.append(found.name))
    return names


@pytest.fixture
def cluster(scripted, lease):
    nodes = (Node(0, "worker", "i-1", "10.0.0.1", None),)
    return Cluster(scripted.cloud, ClusterState("train", "ada", nodes, lease.folder, times.iso(), lease.id, size=1))


def list_as_unfinished(scripted):
    """As listings were before the registration; the one that would tie the snapshot to its image is older still."""
    image = ami("ami-1", NAME, tags.BUILDING, EXPIRED)
    snapshot = {"SnapshotId": "snap-1", "State": "completed", "Tags": image["Tags"]}
    scripted.answers["DescribeSnapshots"] = {"Snapshots": [snapshot]}
    scripted.answers["DescribeImages"] = lambda **asked: {
        "Images": [] if filter_of(asked, "block-device-mapping.snapshot-id") else [image]
    }


@pytest.mark.parametrize("clean_up", CLEAN_UPS)
def test_a_registered_image_and_its_snapshot_outlive_a_stale_listing(scripted, clean_up):
    list_as_unfinished(scripted)
    scripted.store(MANIFEST, {"ami_id": "ami-1"})
    CLEAN_UPS[clean_up](scripted.cloud)
    assert scripted.asked("DeregisterImage") == scripted.asked("DeleteSnapshot") == []


@pytest.mark.parametrize("clean_up", CLEAN_UPS)
def test_an_image_without_a_manifest_is_removed_once(scripted, clean_up):
    list_as_unfinished(scripted)
    CLEAN_UPS[clean_up](scripted.cloud)
    assert [asked["ImageId"] for asked in scripted.asked("DeregisterImage")] == ["ami-1"]


def test_an_image_stays_if_the_record_cannot_be_read(scripted, caplog):
    list_as_unfinished(scripted)
    scripted.answers["GetObject"] = refuse("AccessDenied")
    assert sweep.sweep(scripted.cloud, "ours", act=True) == []
    assert "ami-1 stays" in caplog.text


def test_a_sweep_makes_a_registered_image_ready(scripted):
    list_as_unfinished(scripted)
    scripted.store(MANIFEST, {"ami_id": "ami-1"})
    sweep.sweep(scripted.cloud, "ours", act=True)
    assert scripted.asked("CreateTags") == [{"Resources": ["ami-1"], "Tags": [{"Key": tags.STATE, "Value": "ready"}]}]


def test_a_sweep_spares_a_cluster_whose_extension_only_one_listing_shows(scripted):
    extended = EXPIRED | {tags.EXPIRES: times.iso(times.now() + timedelta(hours=1))}
    old, new = reservations(instance("i-1", marks=EXPIRED)), reservations(instance("i-1", marks=extended))
    scripted.answers["DescribeInstances"] = in_turn(old, new, old)
    assert sweep.sweep(scripted.cloud, None, act=True) == []
    assert scripted.asked("TerminateInstances") == []


def test_a_sweep_finds_an_instance_that_its_first_listing_lacks(scripted):
    scripted.answers["DescribeInstances"] = in_turn({}, reservations(instance("i-1", marks=EXPIRED)), {})
    assert [row.leftover.id for row in sweep.sweep(scripted.cloud, "ours", act=True)] == ["i-1"]
    assert scripted.asked("TerminateInstances") == [{"InstanceIds": ["i-1"]}]


@pytest.mark.parametrize(("run", "terminated"), [("ours", [{"InstanceIds": ["i-1"]}]), ("another", [])])
def test_a_sweep_of_a_killed_run_ends_its_instance_although_no_listing_shows_it(scripted, lease, run, terminated):
    lease.hold("instance", "i-1")
    sweep.sweep(scripted.cloud, run, act=True)
    assert scripted.asked("TerminateInstances") == terminated


@pytest.mark.parametrize("refusal", ["InvalidInstanceID.NotFound", "UnauthorizedOperation"])
def test_an_instance_that_ec2_does_not_know_yet_is_terminated_by_its_id(scripted, lease, refusal):
    lease.hold("instance", "i-1")
    scripted.answers["TerminateInstances"] = in_turn(refusal, refusal, {})
    assert Lease(scripted.cloud, times.now(), lease.id).release()
    assert scripted.asked("TerminateInstances") == [{"InstanceIds": ["i-1"]}] * 3


def test_an_unknown_id_does_not_keep_the_other_instances_alive(scripted, lease):
    terminated = []

    def terminate(**asked):
        if "i-gone" in asked["InstanceIds"]:
            raise Refused("InvalidInstanceID.NotFound")
        terminated.extend(asked["InstanceIds"])
        return {}

    lease.hold("instance", "i-gone", "i-live")
    scripted.answers["TerminateInstances"] = terminate
    assert lease.release()
    assert terminated == ["i-live"]


def test_a_group_in_use_keeps_the_search_going_for_an_instance_whose_id_was_lost(scripted, lease):
    def delete_group(**asked):
        if not scripted.asked("TerminateInstances"):
            raise Refused("DependencyViolation")
        return {}

    lease.hold("security group", "sg-1")
    scripted.answers["DeleteSecurityGroup"] = delete_group
    scripted.answers["DescribeInstances"] = in_turn(*[{}] * 12, reservations(instance("i-1")), {})
    assert lease.release()
    assert scripted.asked("TerminateInstances") == [{"InstanceIds": ["i-1"]}]


def test_a_slow_termination_is_awaited_gently_and_then_the_group_goes(scripted, cluster):
    def describe(**asked):
        return reservations(instance("i-1", "shutting-down" if scripted.now < 3000 else "terminated"))

    scripted.answers |= {"DescribeInstances": describe, "DescribeSecurityGroups": GROUP}
    assert cluster.down()
    assert scripted.asked("DeleteSecurityGroup") == [{"GroupId": "sg-1"}]
    assert len(scripted.asked("DescribeInstances")) < 150
    assert len(scripted.calls) - len(scripted.asked("DescribeInstances")) < 30


def test_a_termination_that_never_ends_only_warns(scripted, cluster, powered_off, caplog):
    scripted.answers["DescribeInstances"] = reservations(instance("i-1", "shutting-down"))
    with cluster:
        pass
    assert "still terminating i-1" in caplog.text
    assert "`bakery cluster down train`" in caplog.text
    assert powered_off == []


@pytest.mark.parametrize("operation", ["DescribeInstances", "DescribeAddresses", "DeleteSecurityGroup"])
def test_an_error_after_the_termination_was_accepted_only_warns(scripted, cluster, powered_off, caplog, operation):
    scripted.answers |= {"DescribeSecurityGroups": GROUP, operation: refuse("RequestExpired")}
    assert cluster.down() is False
    assert "RequestExpired" in caplog.text
    assert powered_off == []


@pytest.mark.parametrize("code", ["RequestExpired", "UnauthorizedOperation", "OperationNotPermitted"])
def test_a_refused_termination_is_an_error_and_the_nodes_are_powered_off(scripted, cluster, powered_off, code):
    scripted.answers |= {"TerminateInstances": refuse(code), "DescribeInstances": reservations(instance("i-1"))}
    with pytest.raises(BakeryError, match=f"i-1 could not be terminated.*{code}"), cluster:
        pass
    assert powered_off == ["train"]


def test_what_a_listing_still_shows_is_not_deleted_again(scripted, lease):
    scripted.answers["DescribeSecurityGroups"] = GROUP
    assert lease.release()
    assert len(scripted.asked("DeleteSecurityGroup")) == 1


def test_a_denial_for_what_someone_else_has_deleted_is_no_failure(scripted, lease):
    scripted.answers["DescribeSecurityGroups"] = in_turn(GROUP, GROUP, {})
    scripted.answers["DeleteSecurityGroup"] = refuse("UnauthorizedOperation")
    assert lease.release()


def test_a_denial_for_what_stays_listed_is_reported(scripted, lease, caplog):
    scripted.answers |= {"DescribeSecurityGroups": GROUP, "DeleteSecurityGroup": refuse("UnauthorizedOperation")}
    assert lease.release() is False
    assert "DeleteSecurityGroup: UnauthorizedOperation" in caplog.text


def test_a_rule_is_added_to_a_group_whose_tags_the_policy_cannot_see_yet(scripted):
    scripted.answers["AuthorizeSecurityGroupIngress"] = in_turn("UnauthorizedOperation", "InvalidGroup.NotFound", {})
    network.allow(scripted.cloud, "sg-1", {"IpProtocol": "-1"})
    assert len(scripted.asked("AuthorizeSecurityGroupIngress")) == 3


def test_a_stop_that_never_ends_only_warns(scripted, cluster, caplog, monkeypatch):
    scripted.answers["DescribeInstances"] = reservations(instance("i-1", "stopping"))
    monkeypatch.setattr(cluster, "_refresh", lambda has_changed: None)
    cluster.stop()
    assert "still stopping i-1 after 2h00m" in caplog.text
    assert len(scripted.calls) < 300


def test_down_ends_its_nodes_at_once_and_keeps_the_next_up_waiting_until_it_is_done(scripted, cluster):
    def is_locked():
        with (scripted.cloud.settings.home / "locks/abc").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    was_locked = {}

    def noting_the_lock(step):
        def answer(**asked):
            was_locked[step] = is_locked()
            return {}

        return answer

    (scripted.cloud.settings.home / "locks").mkdir(parents=True)
    scripted.answers["TerminateInstances"] = noting_the_lock("terminate")
    scripted.answers["DescribeSecurityGroups"] = GROUP
    scripted.answers["DeleteSecurityGroup"] = noting_the_lock("delete")
    assert cluster.down()
    assert was_locked == {"terminate": False, "delete": True}
    assert not is_locked()
