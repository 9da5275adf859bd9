"""The time limit on real instances whose cloud-init is off, and commands that race for one cluster's name."""

import threading
import time
from datetime import datetime

import pytest

from tests.project import until
from tests.proxy import Proxy

pytestmark = pytest.mark.slow

CLOUD_INIT_OFF = "sudo touch /etc/cloud/cloud-init.disabled"


@pytest.fixture
def tidy(site, tiny):
    """The shared cloud, in which each test must leave nothing."""
    site.write("off.sh", CLOUD_INIT_OFF)
    yield site
    assert site.leftovers() == []


def up(name, *options):
    return "cluster", "up", name, "--image", "tiny", "--nodes", "1", *options


def on_node(site, name, command, code=0):
    return site.run("cluster", "exec", name, "--", command, code=code)


def end_of(cluster):
    return datetime.fromisoformat(cluster["expires"]).timestamp()


def has_ended(site, cluster):
    return cluster["nodes"][0]["id"] in [raw["InstanceId"] for raw in site.instances(["terminated"])]


def reboot(site, cluster):
    on_node(site, cluster["name"], "sudo touch /run/before")
    site.client().reboot_instances(InstanceIds=[cluster["nodes"][0]["id"]])
    until(lambda: on_node(site, cluster["name"], "test ! -e /run/before", code=None).returncode == 0)
    on_node(site, cluster["name"], "test ! -e /run/cloud-init/result.json")


def test_a_node_ends_at_its_extended_limit_after_a_reboot_without_cloud_init(tidy):
    first = tidy.json(*up("reboots", "--ttl", "45s", "--setup", "off.sh"))
    cluster = tidy.json("cluster", "extend", "reboots", "25s")
    reboot(tidy, cluster)
    until(lambda: has_ended(tidy, cluster), 180)
    assert time.time() >= end_of(cluster) == end_of(first) + 25
    tidy.run("cluster", "down", "reboots", "--yes")


def test_without_cloud_init_only_cluster_start_renews_a_limit_that_passed_while_stopped(tidy):
    cluster = tidy.json(*up("naps", "--ttl", "35s", "--setup", "off.sh"), env={"BAKERY_RUN_ID": "job-7"})
    tidy.run("cluster", "stop", "naps", "--yes")
    until(lambda: time.time() > end_of(cluster))
    assert "naps is stopped, so it is spared" in tidy.run("sweep", "--run", "job-7", "--yes").stderr

    cluster = tidy.json("cluster", "start", "naps", "--ttl", "45s", "--yes")
    on_node(tidy, "naps", "sleep 18")  # beyond the time that a boot leaves for a renewal
    ids = [cluster["nodes"][0]["id"]]
    tidy.client().stop_instances(InstanceIds=ids)
    until(lambda: time.time() > end_of(cluster) and tidy.instances(["stopped"]))
    tidy.client().start_instances(InstanceIds=ids)
    until(lambda: has_ended(tidy, cluster), 120)
    tidy.run("cluster", "down", "naps", "--yes")


def test_neither_a_baked_image_nor_an_image_of_a_node_passes_a_deadline_on(tidy, tiny):
    no_deadline = "! systemctl cat bakery-deadline && ! ls -d /var/lib/bakery-limit"
    with tidy.instance(tiny) as ssh:
        ssh(f"{no_deadline} && ! journalctl -b | grep bakery-limit")
    cluster = tidy.json(*up("imaged"))
    ec2 = tidy.client()
    ami_id = ec2.create_image(InstanceId=cluster["nodes"][0]["id"], Name="of-a-node")["ImageId"]
    until(lambda: ec2.describe_images(ImageIds=[ami_id])["Images"][0]["State"] == "available")
    tidy.run("cluster", "down", "imaged", "--yes")
    with tidy.instance({"ami_id": ami_id, "ssh_user": "admin"}) as ssh:
        ssh(f"cloud-init status --wait; {no_deadline}")
    [image] = ec2.describe_images(ImageIds=[ami_id])["Images"]
    ec2.deregister_image(ImageId=ami_id)
    ec2.delete_snapshot(SnapshotId=image["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"])


def test_a_bake_that_leaves_cloud_init_off_makes_no_image(tidy):
    tidy.recipe("deaf", shell="test -s /var/lib/bakery-limit/instance && touch /etc/cloud/cloud-init.disabled")
    assert "cloud-init is disabled or removed" in tidy.run("build", "deaf", code=1).stderr


def test_a_node_ends_at_its_limit_after_a_change_of_target(tidy):
    tidy.write("isolate.sh", "sudo systemctl isolate multi-user.target")
    cluster = tidy.json(*up("isolated", "--ttl", "40s", "--setup", "isolate.sh"))
    until(lambda: has_ended(tidy, cluster), 120)
    tidy.run("cluster", "down", "isolated", "--yes")


def test_builders_and_test_instances_of_an_image_that_ignores_user_data_have_a_deadline(tidy):
    is_armed = "systemctl is-active bakery-deadline"
    tidy.recipe("hardened", shell="echo 'allow_userdata: false' >/etc/cloud/cloud.cfg.d/99-harden.cfg")
    tidy.write("recipes/roles/hardened/checks/main.yml", f"checks: [{{name: armed, run: {is_armed}}}]")
    tidy.recipe("on-hardened", "base: {recipe: hardened}", shell=is_armed)
    tidy.run("build", "on-hardened")
    checks = tidy.json("show", "on-hardened")["checks"]
    assert [check["status"] for check in checks if check["name"] == "armed"] == ["passed"]


def test_up_applies_or_refuses_what_differs_and_can_be_repeated(tidy):
    tidy.write("count.sh", "echo ran >>runs")
    first = tidy.json(*up("again", "--ttl", "1h"))
    assert "with --disk" in tidy.run(*up("again", "--disk", "99"), code=2).stderr
    changed = tidy.json(*up("again", "--ttl", "2h", "--setup", "count.sh"))
    assert end_of(changed) >= end_of(first) + 3600
    assert tidy.json(*up("again", "--ttl", "2h", "--setup", "count.sh"))["expires"] == changed["expires"]
    assert tidy.json(*up("again"))["expires"] == changed["expires"]
    assert on_node(tidy, "again", "cat runs").stdout == "[0] ran\n"
    tidy.run("cluster", "down", "again", "--yes")


@pytest.mark.parametrize(("paused_at", "winner"), [("CreateSecurityGroup", "second"), ("CreateTags", "first")])
def test_of_two_launches_on_two_machines_one_wins_and_the_other_is_refused(tidy, paused_at, winner):
    other_machine = tidy.variables() | {"BAKERY_HOME": str(tidy.home / "other"), "BAKERY_LOCAL": "0"}
    paused, resumed = threading.Event(), threading.Event()

    def pause(call):
        if call.action == paused_at:
            paused.set()
            resumed.wait(50)

    with Proxy(tidy, pause) as proxy:
        first = tidy.start(*up("twice"), env=proxy.env)
        assert paused.wait(120)
        done = {"second": tidy.run(*up("twice"), code=None, env=other_machine)}
        resumed.set()
        done["first"] = tidy.finish(first, code=None)
    won = done.pop(winner)
    [lost] = done.values()
    assert (won.returncode, lost.returncode) == (0, 1), won.stderr + lost.stderr
    assert "Another command" in lost.stderr
    assert [row["state"] for row in tidy.json("cluster", "ls")] == ["running"]
    tidy.run("cluster", "down", "twice", "--yes")
