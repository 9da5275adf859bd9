"""No launch, `down` or sweep removes what another cluster of the same name uses, or a stopped cluster."""

import logging
import os
import time

import pytest

from bakery.aws import lease, tags
from bakery.aws.lease import Lease
from bakery.cluster import directory, launch_plan, namesakes
from bakery.core import times
from bakery.core.errors import NoCapacity
from bakery.registry import sweep
from tests.scripted import Refused, filter_of, in_turn, instance, reservations
from tests.unit.test_launch import IMAGE, account, failed_launch, spec_of

__all__ = ["account"]

PAST, FUTURE = "2026-01-01T00:00:00Z", "2099-01-01T00:00:00Z"


class Launches:
    """Launches of the cluster `train`, each with a security group and perhaps a node, which listings show by tag."""

    def __init__(self, account):
        self.account, self.nodes, self.groups = account, [], []
        self.family = directory.family(account.cloud, "ada", "train")
        account.answers |= {
            "DescribeInstances": lambda **asked: reservations(*self._listed(self.nodes, asked)),
            "DescribeSecurityGroups": lambda **asked: {"SecurityGroups": self._listed(self.groups, asked)},
            "TerminateInstances": self._terminate,
        }

    def add(self, name, node=None, ready=False, expires=FUTURE, lease_id=None):
        """`node` is its node's state. Gives its lease."""
        added = Lease(self.account.cloud, times.now(), lease_id or lease.new_id(self.family))
        marks = added.tags | {tags.CLUSTER: "train", tags.EXPIRES: expires}
        if ready:
            marks[tags.STATE] = tags.READY
        self.groups.append({"GroupId": f"sg-{name}", "Tags": tags.listed(marks)})
        if node:
            self.nodes.append(instance(f"i-{name}", node, marks))
        return added

    def _listed(self, resources, asked):
        def passes(raw):
            for key in (tags.LEASE, tags.RUN):
                if filter_of(asked, f"tag:{key}") not in (None, [tags.of(raw)[key]]):
                    return False
            states = filter_of(asked, "instance-state-name")
            return states is None or raw["State"]["Name"] in states

        return [dict(raw) for raw in resources if passes(raw)]

    def _terminate(self, **asked):
        for raw in self.nodes:
            if raw["InstanceId"] in asked["InstanceIds"]:
                raw["State"] = {"Name": "terminated"}
        return {}

    def removed(self):
        ids = [node for asked in self.account.asked("TerminateInstances") for node in asked["InstanceIds"]]
        return ids + [asked["GroupId"] for asked in self.account.asked("DeleteSecurityGroup")]


@pytest.fixture
def launches(account):
    return Launches(account)


def with_key(held):
    held.folder.mkdir(parents=True, exist_ok=True)
    (held.folder / directory.KEY).write_text("key")
    return held.folder / directory.KEY


def test_each_launch_of_a_name_has_a_lease_and_a_key_pair_of_its_own(account):
    first, second = (launch_plan.make(account.cloud, spec_of(), IMAGE) for _ in range(2))
    assert first.lease.folder != second.lease.folder
    assert first.resource_name != second.resource_name


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({}, "is launching the cluster train"),
        ({"node": "running"}, "is launching the cluster train"),
        ({"node": "stopped", "ready": True, "expires": PAST}, "has launched the cluster train meanwhile"),
    ],
)
def test_a_launch_gives_way_to_one_on_another_machine(account, launches, other, words):
    launches.add("other", **other)
    failed_launch(account, namesakes.NameTaken, words)
    assert launches.removed() == account.asked("RunInstances") == []


def test_a_launch_gives_way_to_one_that_goes_on_here(account, launches):
    with namesakes.launching(launches.add("other", "running")):
        failed_launch(account, namesakes.NameTaken, "is launching")
    assert launches.removed() == []


def test_of_two_launches_that_saw_no_other_the_one_that_makes_the_group_wins(account, launches):
    def lose_the_race(**asked):
        launches.add("winner", "pending")
        raise Refused("InvalidGroup.Duplicate")

    account.answers["CreateSecurityGroup"] = lose_the_race
    failed_launch(account, namesakes.NameTaken, "is launching")
    assert launches.removed() == account.asked("ImportKeyPair") == []
    assert lease.folders_of(account.cloud.settings, launches.family) == []


def test_a_launch_whose_reply_was_lost_recognises_its_own_group(account, launches):
    def make_it_and_refuse(**asked):
        launches.groups.append({"GroupId": "sg-own", "Tags": asked["TagSpecifications"][0]["Tags"]})
        raise Refused("InvalidGroup.Duplicate")

    account.answers["CreateSecurityGroup"] = make_it_and_refuse
    failed_launch(account, NoCapacity, "No zone has capacity")
    assert account.asked("RunInstances")[0]["NetworkInterfaces"][0]["Groups"] == ["sg-own"]


def test_a_launch_frees_what_ended_expired_or_was_killed_here(account, launches):
    launches.add("ended", "terminated", ready=True)
    launches.add("expired", expires=PAST)
    launches.add("released", lease_id=launches.family)
    key = with_key(launches.add("killed", "running"))
    failed_launch(account, NoCapacity, "No zone has capacity")
    assert sorted(launches.removed()) == ["i-killed", "sg-1", "sg-ended", "sg-expired", "sg-killed", "sg-released"]
    assert not key.exists()


def test_a_node_that_one_listing_lacks_does_not_make_a_cluster_count_as_ended(account, launches):
    launches.add("other", "running", ready=True)
    account.answers["DescribeInstances"] = in_turn({}, reservations(*launches.nodes), {})
    failed_launch(account, namesakes.NameTaken, "has launched")
    assert launches.removed() == []


def test_a_late_clean_up_leaves_a_newer_cluster(account, launches):
    older = launches.add("older", "running")
    key = with_key(launches.add("newer", "running", ready=True))
    assert older.release(thorough=True, lock=True)
    assert launches.removed() == ["i-older", "sg-older"]
    assert key.exists()


def test_a_down_that_found_no_nodes_leaves_a_cluster_launched_since(account, launches):
    launches.add("killed")
    launches.add("newer", "running", ready=True)
    assert namesakes.free_remains(account.cloud, "train", None)
    assert launches.removed() == ["sg-killed"]


@pytest.mark.parametrize("run", [None, "ours"])
def test_a_paused_sweep_leaves_a_newer_cluster_and_its_key(account, launches, run):
    old_key = with_key(launches.add("older", expires=PAST))
    new_keys = []

    def pause(**asked):
        new_keys.append(with_key(launches.add("newer", "running", ready=True)))
        return {}

    account.answers["DeleteSecurityGroup"] = pause
    sweep.sweep(account.cloud, run, act=True)
    assert launches.removed() == ["sg-older"]
    assert [key.exists() for key in (old_key, *new_keys)] == [False, True]


def test_a_paused_sweep_leaves_the_key_that_the_first_release_has_put_in_the_same_folder(account, launches):
    older = launches.add("older", expires=PAST, lease_id=launches.family)

    def pause(**asked):
        with_key(older)
        os.utime(older.folder, (time.time() + 1, time.time() + 1))
        return {}

    account.answers["DeleteSecurityGroup"] = pause
    sweep.sweep(account.cloud, None, act=True)
    assert (older.folder / directory.KEY).exists()


@pytest.mark.parametrize("act", [False, True])
@pytest.mark.parametrize("run", [None, "ours"])
@pytest.mark.parametrize("state", ["stopping", "stopped"])
def test_a_sweep_spares_a_stopped_cluster_and_says_so(account, launches, caplog, state, run, act):
    caplog.set_level(logging.INFO)
    held = launches.add("kept", state, ready=True, expires=PAST)
    held.hold("instance", "i-kept")
    key = with_key(held)
    assert sweep.sweep(account.cloud, run, act) == []
    assert launches.removed() == []
    assert key.exists()
    assert "The cluster train is stopped, so it is spared" in caplog.text


def test_a_sweep_spares_a_cluster_that_is_stopped_after_its_listings(account, launches, monkeypatch):
    launches.add("kept", "running", ready=True)
    begin_step = sweep.progress.step

    def pause(title):
        launches.nodes[0]["State"] = {"Name": "stopped"}
        return begin_step(title)

    monkeypatch.setattr(sweep.progress, "step", pause)
    assert sweep.sweep(account.cloud, "ours", act=True) == []
    assert launches.removed() == []


def test_a_sweep_ends_only_the_overdue_node_of_a_partly_stopped_cluster(account, launches):
    launches.add("kept", "stopped", ready=True, expires=PAST)
    launches.nodes.append(instance("i-overdue", "running", tags.of(launches.nodes[0])))
    sweep.sweep(account.cloud, None, act=True)
    assert launches.removed() == ["i-overdue"]


def test_a_sweep_still_takes_a_stopped_instance_that_is_no_ready_node(account, launches):
    launches.add("unfinished", "stopped", expires=PAST)
    sweep.sweep(account.cloud, None, act=True)
    assert launches.removed() == ["i-unfinished", "sg-unfinished"]
