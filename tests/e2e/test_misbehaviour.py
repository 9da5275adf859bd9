"""The whole life of an image on a cloud whose listings lag and go backwards, and whose instances end slowly."""

from contextlib import contextmanager

import pytest

from tests.proxy import Proxy

pytestmark = pytest.mark.slow


@contextmanager
def misbehaving(project, seed):
    project.run("local", "misbehave", "--seed", seed)
    try:
        yield
    finally:
        project.run("local", "misbehave", "--off")


def amis(project, recipe, region):
    """The recipe's images by id, each with the snapshots of it that exist."""
    ec2 = project.client(region=region)
    existing = {snapshot["SnapshotId"] for snapshot in ec2.describe_snapshots()["Snapshots"]}
    found = ec2.describe_images(Owners=["self"], Filters=[{"Name": "name", "Values": [f"{recipe}-*"]}])["Images"]
    return {
        image["ImageId"]: len({disk["Ebs"]["SnapshotId"] for disk in image["BlockDeviceMappings"]} & existing)
        for image in found
    }


@pytest.mark.parametrize("seed", range(1, 7))
def test_build_qualify_publish_and_prune(lab, seed):
    name, west = f"rough{seed}", "us-west-2"
    lab.recipe(name, "base: {recipe: mpi}\nbuilder: {spot: true}\ngate: {suite: iperf3, seconds: 1, repeats: 1}")
    before = lab.leftovers()
    old = lab.copies(lab.json("resolve", "mpi"), name, [1])[1]  # for the prune to remove
    with misbehaving(lab, seed):
        done = lab.run("--json", "build", name, env={"BAKERY_RUN_ID": "rough"})
        assert "trying another zone" in done.stderr
        lab.run("sweep", "--run", "rough", "--yes")
        image = lab.json("resolve", name)
        lab.run("publish", old, "--to-region", west)
        verdict = lab.json("qualify", image["name"], "--promote")
        copy = lab.json("publish", f"{name}:stable", "--to-region", west)["regions"][west]
        again = lab.json("publish", f"{name}:stable", "--to-region", west)
        rows = lab.json("prune", name, "--keep", "1", "--yes")

    assert verdict["verdict"] == "passed"
    assert verdict["promoted"] is True
    assert again["copied"] == []
    assert again["regions"][west] == copy
    assert [row["ami_id"] for row in rows if row["done"]] == [old]
    assert amis(lab, name, "us-east-1") == {image["ami_id"]: 1}
    assert amis(lab, name, west) == {copy: 1}
    assert lab.json("resolve", f"{name}:stable", "--region", west)["ami_id"] == copy
    assert lab.leftovers() == before


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_cluster_through_all_its_states(lab, seed):
    before = lab.leftovers()
    up = ("cluster", "up", "rough", "--image", "mpi", "--nodes", "2", "--instance-type", "p4d.24xlarge")
    with misbehaving(lab, seed):
        first = lab.json(*up)
        assert lab.json(*up)["nodes"] == first["nodes"]
        assert lab.json("cluster", "extend", "rough", "1h")["expires"] > first["expires"]
        assert lab.json("cluster", "stop", "rough", "--yes")["state"] == "stopped"
        assert lab.json("cluster", "start", "rough", "--yes")["state"] == "running"
        assert lab.json("cluster", "down", "rough", "--yes")["state"] == "gone"
    assert lab.leftovers() == before


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_launch_that_fails_at_once_leaves_nothing(lab, seed):
    before = lab.leftovers()

    def no_second_group(call):
        is_second = call.action == "RunInstances" and call.form["InstanceType"] == "c5n.18xlarge"
        return call.error("VcpuLimitExceeded") if is_second else None

    up = ("cluster", "up", "half", "--image", "mpi", "--nodes", "1", "--group", "ps=1:c5n.18xlarge")
    with misbehaving(lab, seed), Proxy(lab, no_second_group) as proxy:
        lab.run(*up, code=3, env=proxy.env)
    assert lab.leftovers() == before
