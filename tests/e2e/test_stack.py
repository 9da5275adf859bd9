"""The real stack on Debian 13."""

import json
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def base(cloud):
    return cloud.build("efa-debian13-base")


def statuses(cloud, image):
    return {check["name"]: check["status"] for check in cloud.json("show", image["name"])["checks"]}


def test_the_base_proves_libfabric_mpi_nccl_and_conda(cloud, base):
    found = statuses(cloud, base)
    for name in (
        "libfabric lists the efa provider",
        "an MPI program runs",
        "nvcc compiles a program against NCCL, which loads the recipe's version",
        "conda works",
    ):
        assert found[name] == "passed"
    assert found["libfabric opens an EFA device"] == "untested"


def test_after_local_down_plain_boto3_finds_exactly_one_image_by_name(cloud, base):
    cloud.run("local", "down")
    name = cloud.run("resolve", "efa-debian13-base", "--format", "name").stdout.strip()
    script = f"""import boto3
found = boto3.client('ec2').describe_images(Filters=[dict(Name='name', Values=['{name}'])])
print(*(image['ImageId'] for image in found['Images']))"""
    shell = 'eval "$(bakery local env)" && "$0" -c "$1"'
    found = subprocess.check_output(["sh", "-c", shell, sys.executable, script], env=cloud.env, text=True)
    assert found.split() == [base["ami_id"]]


def test_the_lock_holds_hashes_and_neither_addresses_nor_a_local_base(cloud, base):
    text = (cloud.dir / "bakery.lock").read_text()
    pins = json.loads(text)["recipes"]["efa-debian13-base"]
    assert any(line.startswith("conda-forge/linux-64/nccl-2.29.3") for line in pins["environments"]["nccl"]["conda"])
    assert "://" not in text and "base" not in pins


def test_a_child_adds_packages_and_envs(cloud, base):
    cloud.write("recipes/needs.txt", "idna==3.7  # pinned\n")
    cloud.recipe(
        "child",
        """
        base: {recipe: efa-debian13-base}
        components:
          devtools: {packages: [jq]}
          conda: {envs: {work: {conda: [python=3.11], pip: [six], requirements: needs.txt, aliases: [old_name]}}}
        """,
    )
    parent, child = cloud.json("build", "child")
    assert (parent["reused"], parent["ami_id"], child["reused"]) == (True, base["ami_id"], False)
    assert statuses(cloud, child)["an MPI program runs"] == "passed"
    pip = cloud.json("show", "child")["packages"]["pip"]["/opt/conda/envs/work"]
    assert {"name": "idna", "version": "3.7"} in pip
    with cloud.instance(child) as ssh:
        script = "import six, sys; print(sys.version_info[:2])"
        assert ssh(f"jq -n 1 && source activate old_name && python -c '{script}'") == "1\n(3, 11)"
