"""Another image on the same instances of the local cloud."""

import signal
import time
from datetime import datetime

import pytest
from botocore.exceptions import ClientError

from tests.project import until

KILLED_LOAN = """
    import os, bakery
    cluster = bakery.Cluster.get("swaps")
    with cluster.borrowed():
        cluster.swap("{image}")
        os.kill(os.getpid(), 9)
"""


@pytest.fixture
def other(site, tiny):
    """Another image. Each test must leave nothing in the shared cloud."""
    ami_id = site.copies(tiny, "other", [1])[1]
    yield {"name": "other-20260101.1", "ami_id": ami_id}
    site.client().deregister_image(ImageId=ami_id, DeleteAssociatedSnapshots=True)
    site.run("cluster", "down", "swaps", "--yes", code=None)
    assert site.leftovers() == []


def up(site, *options, nodes=1):
    cluster = site.json("cluster", "up", "swaps", "--image", "tiny", "--nodes", nodes, *options)
    on_nodes(site, "touch mine")
    return cluster


def swap(site, image, code=0):
    return site.run("cluster", "swap", "swaps", "--image", image["name"], code=code)


def on_nodes(site, command):
    return [row["stdout"].split() for row in site.json("cluster", "exec", "swaps", "--", command)]


def listed(site):
    [cluster] = [row for row in site.json("cluster", "ls") if row["name"] == "swaps"]
    return cluster


def warm_rates(site, cluster):
    attached = [{"Name": "attachment.instance-id", "Values": [node["id"] for node in cluster["nodes"]]}]
    volumes = site.client().describe_volumes(Filters=attached)["Volumes"]
    return [volume.get("VolumeInitializationRate") for volume in volumes]


def end_of(cluster):
    return datetime.fromisoformat(cluster["expires"]).timestamp()


def kill_a_loan(site, image):
    assert site.python(KILLED_LOAN.format(image=image["name"])).returncode == -signal.SIGKILL


def kill_a_swap(site, image):
    """Kill the command once EC2 has its task."""

    def tasks():
        return len(site.client().describe_replace_root_volume_tasks()["ReplaceRootVolumeTasks"])

    before = tasks()
    command = site.start("cluster", "swap", "swaps", "--image", image["name"])
    until(lambda: tasks() > before)
    command.kill()
    command.communicate()


def test_a_swap_keeps_ids_addresses_and_wiring_and_changes_the_files(site, other):
    site.write("swap-setup.sh", "touch set-up")
    before = up(site, "--setup", "swap-setup.sh", "--warm", nodes=2)
    assert warm_rates(site, before) == [300, 300]
    after = site.json("cluster", "swap", "swaps", "--image", other["name"], env={"BAKERY_WARM_RATE": "150"})
    assert warm_rates(site, after) == [150, 150]
    assert (after["state"], after["image"], after["ami_id"]) == ("running", other["name"], other["ami_id"])
    assert (after["nodes"], after["expires"]) == (before["nodes"], before["expires"])
    assert on_nodes(site, "ssh -o BatchMode=yes $MASTER_ADDR ls") == [["hostfile", "set-up"]] * 2


@pytest.mark.slow
def test_a_swap_brings_the_other_images_files(site, other):
    site.recipe("marked", shell="echo marked >/etc/mark")
    marked = site.build("marked")
    up(site)
    swap(site, marked)
    assert on_nodes(site, "cat /etc/mark") == [["marked"]]
    swap(site, other)
    on_nodes(site, "test ! -e /etc/mark")


@pytest.mark.slow
@pytest.mark.parametrize("misbehaviour", [["--off"], ["--seed", "3"]], ids=["well", "lagging"])
def test_a_borrowed_cluster_gets_its_files_back(site, tiny, other, misbehaviour):
    up(site, nodes=2)
    site.run("local", "misbehave", *misbehaviour)
    done = site.python(f"""
        import bakery
        cluster = bakery.Cluster.get("swaps")
        with cluster.borrowed():
            for image in ("{other["name"]}", "tiny", "{other["name"]}"):
                cluster.swap(image)
                cluster.exec("test ! -e mine && touch theirs")
        print(cluster.found.image)
    """)
    site.run("local", "misbehave", "--off")
    assert done.stdout.split() == [tiny["name"]], done.stderr
    assert on_nodes(site, "ssh $MASTER_ADDR ls") == [["hostfile", "mine"]] * 2
    assert listed(site)["ami_id"] == tiny["ami_id"]
    assert len(site.client().describe_volumes()["Volumes"]) == 2


@pytest.mark.slow
def test_a_cluster_is_not_borrowed_while_a_detached_job_runs(site, other):
    up(site)
    job = site.json("cluster", "exec", "swaps", "--detach", "--", "sleep 600")["job"]
    assert f"the job {job} runs on rank 0" in site.python(KILLED_LOAN.format(image=other["name"])).stderr


@pytest.mark.slow
def test_the_disks_of_a_killed_loan_come_back_even_after_their_own_limit(site, tiny, other):
    first = up(site, "--ttl", "45s")
    kill_a_loan(site, other)
    site.run("cluster", "extend", "swaps", "10m")
    assert f"cluster swap swaps --image {tiny['name']}" in site.run("cluster", "ls").stderr
    until(lambda: time.time() > end_of(first))
    swap(site, tiny)
    assert on_nodes(site, "sleep 5; ls") == [["hostfile", "mine"]]


@pytest.mark.slow
def test_down_removes_the_disks_of_a_killed_loan(site, other):
    up(site)
    kill_a_loan(site, other)
    site.run("cluster", "down", "swaps", "--yes")
    assert site.leftovers() == []


@pytest.mark.slow
def test_a_sweep_removes_the_disks_of_a_killed_loan_after_the_limit(site, other):
    up(site, "--ttl", "45s")
    kill_a_loan(site, other)
    assert site.json("sweep", "--yes") == []
    until(lambda: not site.instances(["running", "shutting-down"]), 120)
    assert "volume" in [row["kind"] for row in site.json("sweep", "--yes")]
    assert site.leftovers() == []


@pytest.mark.slow
def test_an_extended_limit_holds_on_a_new_disk(site, other):
    first = up(site, "--ttl", "25s")
    extended = site.json("cluster", "extend", "swaps", "55s")
    until(lambda: time.time() > end_of(first))
    swap(site, other)
    until(lambda: not site.instances(["running"]), 120)
    assert time.time() >= end_of(extended)


@pytest.mark.slow
def test_a_killed_swap_shows_is_not_benchmarked_and_is_mended(site, other):
    up(site, nodes=2)
    kill_a_swap(site, other)
    assert (listed(site)["state"], listed(site)["image"]) == ("half-swapped", None)
    assert "half-swapped" in site.run("bench", "run", "iperf3", "--cluster", "swaps", code=1).stderr
    swap(site, other)
    assert on_nodes(site, "ssh $MASTER_ADDR ls") == [["hostfile"]] * 2


@pytest.mark.slow
def test_the_nodes_of_a_killed_swap_end_themselves(site, other):
    cluster = up(site, "--ttl", "40s")
    kill_a_swap(site, other)
    until(lambda: not site.instances(["running"]), 120)
    assert time.time() >= end_of(cluster)


@pytest.mark.slow
def test_the_local_cloud_refuses_what_ec2_does(site, tiny, other):
    node = up(site, "--disk", "100")["nodes"][0]["id"]
    ec2 = site.client()
    [root] = [volume["VolumeId"] for volume in ec2.describe_volumes()["Volumes"]]

    def refused(words, **request):
        with pytest.raises(ClientError, match=words):
            ec2.create_replace_root_volume_task(InstanceId=node, **request)

    refused("less than the instance's", ImageId=other["ami_id"])
    refused("InvalidAMIID.NotFound", ImageId="ami-00000000")
    refused("not in the 'available' state", VolumeId=root)
    refused("InvalidParameterCombination", ImageId=other["ami_id"], VolumeId=root)
    with pytest.raises(ClientError, match="VolumeInUse"):
        ec2.delete_volume(VolumeId=root)
    assert "the nodes have 100" in swap(site, other, code=2).stderr
    site.run("cluster", "stop", "swaps", "--yes")
    refused("IncorrectInstanceState", ImageId=other["ami_id"])
