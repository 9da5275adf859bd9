"""`cluster up` on a cluster that exists, and its time limit."""

import base64
from dataclasses import fields, replace
from datetime import timedelta

import pytest

import bakery
from bakery import api
from bakery.aws import deadline, tags
from bakery.cluster import directory, launch_plan, lifetime, options, reuse, wiring
from bakery.cluster.model import ClusterSpec
from bakery.core import times
from bakery.core.errors import BadInput, BakeryError
from bakery.registry import resolve
from bakery.remote.fleet import Outcome
from tests.in_process import run
from tests.scripted import instance, refuse, reservations
from tests.unit.test_launch import IMAGE, account, reserve, spec_of, tags_of

__all__ = ["account"]

# For each fixed option, a launch and another value.
OTHER_VALUES = {
    "zone": ({"zone": "us-east-1a"}, "us-east-1b"),
    "spot": ({"spot": True}, False),
    "max_price": ({"spot": True, "max_price": 2}, 2.5),
    "capacity_reservation": ({"capacity_reservation": "cr-1"}, "cr-2"),
    "instance_profile": ({"instance_profile": "trainer"}, "admin"),
    "disk_gib": ({"disk_gib": 100}, 200),
    "user_data": ({"user_data": "#!/bin/sh\necho one"}, "#!/bin/sh\necho two"),
    "efs": ({"efs": "data"}, "scratch"),
}


class Nodes:
    """A fleet that notes the scripts that it is given. Those that hold `failing` fail."""

    def __init__(self, failing="\0"):
        self.scripts, self.failing = [], failing

    def run(self, scripts, **how):
        self.scripts += scripts.values()
        return [Outcome(node, 1 if self.failing in script else 0) for node, script in scripts.items()]


def launched(account, state="running", **given):
    """The cluster that a listing would show after a launch with these options."""
    reserve(account)
    [asked] = launch_plan.make(account.cloud, spec_of(**given), IMAGE).preview()
    same = {
        "ImageId": IMAGE.ami_id,
        "InstanceType": asked["InstanceType"],
        "InstanceLifecycle": "spot" if given.get("spot") else "",
        "Placement": {"AvailabilityZone": "us-east-1a"},
        "PrivateIpAddress": "10.0.0.1",
        "PublicIpAddress": "192.0.2.2",
        "LaunchTime": times.now(),
        "SubnetId": "subnet-a",
        "SecurityGroups": [{"GroupId": "sg-1"}],
        "RootDeviceName": "/dev/xvda",
        "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeId": "vol-1"}}],
    }
    marks = tags_of(asked) | {tags.STATE: tags.READY}
    nodes = [instance(f"i-{rank}", state, marks) | same | {"AmiLaunchIndex": rank} for rank in range(2)]
    account.answers["DescribeInstances"] = reservations(*nodes)
    stored = base64.b64encode(asked["UserData"].encode()).decode()
    account.answers["DescribeInstanceAttribute"] = {"UserData": {"Value": stored}}
    return directory.of_instances(account.cloud, nodes)


def up(account, cluster, **given):
    reuse.refuse_if_different(account.cloud, cluster, spec_of(**given), IMAGE)


def in_minutes(minutes):
    return times.iso(times.now() + timedelta(minutes=minutes))


def test_each_field_of_the_spec_is_decided_once():
    decided = [*options.IDENTIFYING, *options.FIXED, *options.APPLIED, *options.WAITS]
    assert sorted(decided) == sorted(field.name for field in fields(ClusterSpec))


def test_an_option_that_is_not_given_can_be_told_from_every_value():
    compared = [*options.FIXED, *options.APPLIED]
    assert {field.default for field in fields(ClusterSpec) if field.name in compared} == {None}


@pytest.mark.parametrize("option", options.FIXED)
def test_a_fixed_option_may_be_repeated_or_left_out_but_not_changed(account, option, caplog):
    given, other = OTHER_VALUES[option]
    cluster = launched(account, **given)
    up(account, cluster, **given)
    up(account, cluster)
    with pytest.raises(BadInput, match=f"launched with .*{options.FIXED[option]}"):
        up(account, cluster, **given | {option: other})
    assert caplog.text == ""


@pytest.mark.parametrize("option", sorted(options.FIXED.keys() - {"zone", "disk_gib"}))
def test_a_fixed_option_cannot_be_added(account, option):
    with pytest.raises(BadInput, match=f"without {options.FIXED[option]}"):
        up(account, launched(account), **OTHER_VALUES[option][0])


@pytest.fixture
def existing(account, monkeypatch):
    """A running cluster of two nodes, in the account that commands and the Python API reach."""
    monkeypatch.setattr(api, "connect", lambda settings: account.cloud)
    monkeypatch.setattr(resolve, "resolve", lambda cloud, name: IMAGE)
    return launched(account)


def changes(account):
    return [name for name, _ in account.calls if not name.startswith(("Describe", "Get"))]


@pytest.mark.parametrize("words", ["--spot", "--zone us-east-1b", "--disk 99", "--ttl 1m", "--instance-profile admin"])
def test_the_command_refuses_an_option_before_it_changes_anything(account, existing, words):
    done = run("cluster", "up", "train", "--image", "gpu", "--nodes", "2", *words.split(), code=2)
    assert words.split()[0] in done.stderr
    assert changes(account) == []


@pytest.mark.parametrize("given", [{"spot": True}, {"zone": "us-east-1b"}, {"disk_gib": 99}, {"ttl": "1m"}])
def test_the_python_api_refuses_an_option_before_it_changes_anything(account, existing, given):
    with pytest.raises(BadInput, match="The cluster train "):
        bakery.Cluster.launch("train", image="gpu", nodes=2, **given)
    assert changes(account) == []


def test_the_default_disk_is_compared_by_its_size(account):
    up(account, launched(account), disk_gib=30)
    with pytest.raises(BadInput, match="launched with --disk 30"):
        up(account, launched(account), disk_gib=31)


def test_no_script_is_in_a_tag(account):
    assert "hunter2" not in str(launched(account, setup="echo hunter2", user_data="#hunter2").options)


@pytest.mark.parametrize("other", [{"nodes": 3}, {"instance_type": "t3.micro"}, {"nodes": 1, "groups": ["ps=1"]}])
def test_a_cluster_is_reused_only_with_the_same_groups_and_types(account, other):
    up(account, launched(account), instance_type=None)
    with pytest.raises(BadInput, match=r"exists, with 2 nodes \(worker c5n.9xlarge\)"):
        up(account, launched(account), **other)


def test_a_cluster_of_another_image_is_not_reused(account):
    with pytest.raises(BadInput, match="exists, with the image"):
        up(account, replace(launched(account), ami_id="ami-2"))


def test_a_cluster_that_has_lost_a_node_is_not_reused(account):
    cluster = launched(account)
    with pytest.raises(BakeryError, match="only 1 of its 2 nodes"):
        up(account, replace(cluster, nodes=cluster.nodes[:1]))


@pytest.mark.parametrize("option", ["user_data", "disk_gib"])
def test_a_cluster_of_the_first_release_is_compared_with_what_ec2_says(account, option):
    given, other = OTHER_VALUES[option]
    cluster = replace(launched(account, **given), options={})
    account.answers["DescribeVolumes"] = {"Volumes": [{"Size": 100}]}
    up(account, cluster, **given)
    with pytest.raises(BadInput, match=options.FIXED[option]):
        up(account, cluster, **{option: other})


def test_a_cluster_of_the_first_release_cannot_have_a_file_system_that_does_not_exist(account):
    with pytest.raises(BadInput, match="launched without --efs"):
        up(account, replace(launched(account), options={}), efs="data")


def test_what_nothing_tells_of_a_cluster_of_the_first_release_is_named_in_a_warning(account, caplog):
    account.answers["DescribeVolumes"] = refuse("UnauthorizedOperation")
    account.answers["DescribeFileSystems"] = {"FileSystems": [{"FileSystemId": "fs-1", "Name": "data"}]}
    up(account, replace(launched(account), options={}), efs="data", disk_gib=100)
    assert "--efs is not applied" in caplog.text
    assert "--disk is not applied" in caplog.text


@pytest.mark.parametrize("ttl", [None, "1h", "60m"])
def test_the_same_ttl_or_none_adds_no_time_but_arms_the_nodes_again(account, ttl):
    cluster, nodes = launched(account, ttl="1h"), Nodes()
    up(account, cluster, ttl=ttl)
    reuse.apply_limit(account.cloud, nodes, cluster, spec_of(ttl=ttl))
    assert nodes.scripts == [deadline.arming_command(node, cluster.expires, 180) for node in cluster.ids]
    assert account.asked("CreateTags") == []


def test_a_longer_ttl_runs_from_now_and_is_recorded(account):
    cluster, nodes, spec = launched(account, ttl="1h"), Nodes(), spec_of(ttl="3h")
    earliest = in_minutes(180)
    reuse.apply_limit(account.cloud, nodes, cluster, spec)
    expires = tags.of(account.asked("CreateTags")[0])[tags.EXPIRES]
    assert earliest <= expires <= in_minutes(180)
    assert [expires in script for script in nodes.scripts] == [True, True]
    assert reuse.apply_the_rest(account.cloud, nodes, cluster, spec) == {tags.TTL: "3h"}


def test_the_launchs_ttl_is_applied_again_after_a_start_with_another(account, monkeypatch):
    monkeypatch.setattr(lifetime, "admit_caller", lambda cloud, raw: None)
    cluster = launched(account, ttl="3h")
    lifetime.start(account.cloud, Nodes(), cluster, "2m")
    assert tags.of(account.asked("CreateTags")[-1]) == options.as_tags({"ttl": "2m"})
    started = replace(cluster, options={**cluster.options, "ttl": "2m"})
    assert options.new_limit(started, spec_of(ttl="3h"), times.now()) is not None
    assert reuse.apply_the_rest(account.cloud, Nodes(), started, spec_of(ttl="3h")) == options.as_tags({"ttl": "3h"})


def test_a_shorter_ttl_is_refused_unless_the_cluster_is_stopped(account):
    up(account, launched(account, "stopped"), ttl="1h")
    with pytest.raises(BadInput, match="--ttl 1h cannot shorten"):
        up(account, launched(account), ttl="1h")


def test_a_cluster_past_its_limit_is_shown_as_overdue_and_not_reused(account):
    cluster = replace(launched(account), expires=in_minutes(-1))
    assert cluster.summary()["overdue"]
    assert not launched(account).summary()["overdue"]
    with pytest.raises(BakeryError, match="past its time limit"):
        up(account, cluster)


def test_a_limit_that_has_passed_is_extended_from_now(account):
    earliest = in_minutes(60)
    lifetime.extend(account.cloud, Nodes(), replace(launched(account), expires=in_minutes(-90)), "1h")
    assert tags.of(account.asked("CreateTags")[0])[tags.EXPIRES] >= earliest


@pytest.mark.parametrize("given", [{"setup": "echo one"}, {"warm": True}])
def test_a_set_up_script_or_warming_is_applied_only_if_it_is_new(account, given):
    repeated, added = Nodes(), Nodes()
    cluster = launched(account, **given)
    assert reuse.apply_the_rest(account.cloud, repeated, cluster, spec_of(**given)) == {}
    changed = reuse.apply_the_rest(account.cloud, added, launched(account, setup="echo two"), spec_of(**given))
    assert changed == options.as_tags({option: cluster.options[option] for option in given})
    assert (len(repeated.scripts), len(added.scripts)) == (0, 2)


def test_a_set_up_script_that_fails_is_not_recorded_as_run(account):
    with pytest.raises(BakeryError, match="set-up script failed"):
        reuse.apply_the_rest(account.cloud, Nodes("oops"), launched(account, setup="true"), spec_of(setup="oops"))
    assert tags.of(account.asked("CreateTags")[-1]) == options.as_tags({"setup": ""})


def test_a_node_past_its_old_limit_keeps_its_disk_if_a_start_cannot_renew_it(account, monkeypatch):
    cluster = launched(account, "stopped", ttl="1s")

    def start(**asked):
        launched(account)
        return {}

    def behaviours():
        changes = [asked.get("InstanceInitiatedShutdownBehavior") for asked in account.asked("ModifyInstanceAttribute")]
        return [change["Value"] for change in changes if change]

    monkeypatch.setattr(lifetime, "admit_caller", lambda cloud, raw: None)
    account.answers["StartInstances"] = start
    with pytest.raises(BakeryError, match="Setting the time limit"):
        lifetime.start(account.cloud, Nodes("bakery-deadline"), cluster, "1h")
    assert behaviours() == ["stop", "stop"]
    lifetime.start(account.cloud, Nodes(), launched(account), "1h")
    assert behaviours()[2:] == ["terminate", "terminate"]


def test_a_launch_waits_no_longer_than_the_limit_for_a_node_that_lets_nobody_in(account):
    class Closed:
        def run(self, scripts, **how):
            return [Outcome(node, None, lost=True) for node in scripts]

    with pytest.raises(BakeryError, match="reached its time limit before"):
        wiring.await_first_boot(account.cloud, Closed(), replace(launched(account), expires=in_minutes(-1)))
