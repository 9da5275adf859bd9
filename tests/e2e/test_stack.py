"""The real stack on Debian 13."""

import json
import subprocess
import sys

import pytest

from tests import scanners, standins
from tests.second_run import assert_second_run_changed_nothing, second_run_role
from tests.standins.advisories import Advisory, write_database

RUN_TWICE = ["prepare", "devtools", "aws_ofi_nccl", "nccl_tests"]
# As a user's own role would make it. The env's pip fills it, which is quicker than giving it one.
VENV = """set -e
python=/opt/conda/envs/work/bin/python
$python -m venv --without-pip /opt/s3tool
$python -m pip install --quiet --no-compile --target /opt/s3tool/lib/python3.11/site-packages urllib3==1.26.5
"""
PLANTED = [
    Advisory("CVE-2099-0001", "glibc", "99-1"),
    Advisory("CVE-2099-0002", "idna", "3.7.1", system="python"),
    Advisory("CVE-2099-0003", "urllib3", "1.26.6", system="python"),
    Advisory("CVE-2099-0004", "glibc", "2.0-1"),  # which the image has the fix of
]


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
    assert found["libfabric opens an EFA device"] == found["libcuda is the module's version"] == "untested"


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
    assert "base" not in pins
    assert "://" not in json.dumps(pins)


@pytest.fixture(scope="module")
def full(cloud, base):
    components = {
        "aws_ofi_nccl": standins.archive(cloud.home, "aws_ofi_nccl", "1.19.2"),
        "nccl_tests": {"url": standins.archive(cloud.home, "nccl_tests", "2.19.6")["url"]},
        "devtools": {"packages": ["jq"]},
        "conda": {
            "envs": {
                "work": {"conda": ["python=3.11"], "pip": ["six"], "requirements": "needs.txt", "aliases": ["old"]}
            }
        },
    }
    cloud.write("recipes/needs.txt", "idna==3.7  # pinned\n")
    cloud.write("recipes/roles/venv/tasks/main.yml", json.dumps([{"name": "Make it", "ansible.builtin.shell": VENV}]))
    roles = ["./roles/venv", second_run_role(cloud, RUN_TWICE)]
    recipe = {"extends": "efa-debian13", "components": components, "roles": roles}
    cloud.write("recipes/efa-debian13.yaml", json.dumps(recipe))
    done = cloud.run("build", "efa-debian13", "--json")
    assert "nccl_tests pinned on first use" in done.stderr
    parent, child = json.loads(done.stdout)
    assert parent["reused"] is True
    assert parent["ami_id"] == base["ami_id"]
    assert child["reused"] is False
    return child


def test_the_full_stack_bakes_on_the_base(cloud, full):
    shown, found = cloud.json("show", "efa-debian13"), statuses(cloud, full)
    assert found["an MPI program runs"] == found["the binaries are for exactly the targets' GPUs"] == "passed"
    assert shown["observed"]["aws_ofi_nccl"] == "1.19.2, interface v9"
    assert shown["observed"]["nccl in env work"].startswith("2.29.3 at /opt/bakery/nccl")
    assert {"name": "idna", "version": "3.7"} in shown["packages"]["pip"]["/opt/conda/envs/work"]


def test_roles_that_run_again_change_nothing(cloud, full):
    assert_second_run_changed_nothing(cloud, "efa-debian13", RUN_TWICE)


def test_the_sbom_and_the_diff_cover_what_was_compiled_and_every_kind_of_package(cloud, base, full):
    purls = [component.get("purl", "") for component in cloud.json("sbom", "efa-debian13")["components"]]
    for start in ("generic/aws-ofi-nccl@1.19.2?checksum=sha256:", "conda/nccl@2.29.3.1?build=", "pypi/idna@3.7"):
        assert any(purl.startswith(f"pkg:{start}") for purl in purls), start
    changes = cloud.json("diff", base["name"], full["name"])
    added = {change["name"] for part in ("components", "system", "conda", "pip") for change in changes[part]}
    assert added >= {"nccl_tests", "jq", "python (conda/envs/work)", "six (conda/envs/work)", "urllib3 (s3tool)"}


def test_the_sbom_has_a_venvs_package_an_envs_and_the_source_of_a_system_package(cloud, full):
    done = cloud.run("sbom", "efa-debian13")
    parts = {part["bom-ref"]: part for part in json.loads(done.stdout)["components"]}
    assert {"name": "bakery:prefix", "value": "/opt/s3tool"} in parts["pkg:pypi/urllib3@1.26.5 /opt/s3tool"][
        "properties"
    ]
    assert "pkg:pypi/idna@3.7 /opt/conda/envs/work" in parts
    [libc] = [part for part in parts.values() if part["name"] == "libc6"]
    assert libc["purl"].endswith("&upstream=glibc")
    assert "inventory" not in done.stderr


def test_the_inventory_knows_which_python_packages_came_with_conda_or_the_system(cloud, full):
    python = cloud.json("show", "efa-debian13")["packages"]["python"]
    in_env = {package["name"]: package for package in python["/opt/conda/envs/work"]}
    assert in_env["pip"]["conda_package"] == "pip"
    assert not in_env["idna"].get("conda_package")
    of_system = {package["name"]: package["system_package"] for package in python["/usr/lib/python3/dist-packages"]}
    assert of_system["PyYAML"] == "python3-yaml"
    assert not [place for place in python if place.startswith(("/opt/conda/pkgs", "/var/tmp", "/tmp"))]


def test_scan_and_find_give_each_planted_advisory_and_what_is_not_covered(cloud, full, tmp_path):
    database = write_database(tmp_path, PLANTED)
    scan = cloud.json("scan", "efa-debian13", env=database)
    found = [(finding["id"], finding["package"], finding["where"]) for finding in scan["findings"]]
    assert ("CVE-2099-0001", "libc6", "system") in found
    assert [finding for finding in found if finding[0] != "CVE-2099-0001"] == [
        ("CVE-2099-0002", "idna", "/opt/conda/envs/work"),
        ("CVE-2099-0003", "urllib3", "/opt/s3tool"),
    ]
    unscanned = {(each["kind"], each["package"]) for each in scan["unscanned"]}
    assert unscanned >= {("component", "cuda"), ("download", "aws-ofi-nccl"), ("conda", "python")}
    assert scan["warnings"] == []
    for wanted in ("urllib3<2", "CVE-2099-0003"):
        rows = cloud.json("find", wanted, env=database)
        assert (full["version"], "/opt/s3tool") in [(row["version"], row["where"]) for row in rows]


@pytest.mark.slow
def test_trivy_finds_each_planted_advisory_in_the_sbom(cloud, full, tmp_path):
    found = scanners.trivy(tmp_path, cloud.json("sbom", "efa-debian13"), PLANTED)
    assert ("CVE-2099-0001", "libc6", "") in found
    assert [finding for finding in found if finding[0] != "CVE-2099-0001"] == [
        ("CVE-2099-0002", "idna", "/opt/conda/envs/work"),
        ("CVE-2099-0003", "urllib3", "/opt/s3tool"),
    ]


def test_an_old_launcher_finds_what_it_expects(cloud, full):
    with cloud.instance(full) as ssh:
        script = "import six, sys; print(sys.version_info[:2])"
        assert ssh(f"jq -n 1 && source activate old && python -c '{script}'") == "1\n(3, 11)"
        benchmark = "LD_LIBRARY_PATH=/none /opt/amazon/efa/bin/mpirun -np 1 ~/packages/nccl-tests/build/all_reduce_perf"
        assert "nccl-library=22903" in ssh(benchmark, code=None)


def test_cluster_exec_activates_an_env(cloud, full):
    cloud.run("cluster", "up", "one", "--image", "efa-debian13", "--nodes", "1")
    assert cloud.run("cluster", "exec", "one", "--env", "work", "--", "python -V").stdout.startswith("[0] Python 3.11")
    cloud.run("cluster", "down", "one", "--yes")


@pytest.fixture(scope="module")
def broken(cloud, full):
    """What the build of an image with several faults said."""
    damage = """
        mkdir -p /opt/amazon/ofi-nccl && cp -a /opt/aws-ofi-nccl/lib /opt/amazon/ofi-nccl/
        echo 'int main() {} __global__ void k() {}' >/tmp/k.cu
        nvcc -arch=sm_75 /tmp/k.cu -o /opt/nccl-tests/build/gather_perf
        echo 2.0.1 >/opt/nccl-tests/VERSION
        runuser -u admin -- ssh-keygen -q -t rsa -N '' -f /home/admin/.ssh/id_rsa
        """
    cloud.recipe("broken", "base: {recipe: efa-debian13}", shell=damage)
    return cloud.run("build", "broken", code=1).stderr


@pytest.mark.parametrize(
    "cause",
    [
        "more than one copy of the plugin, in: /opt/amazon/ofi-nccl/lib /opt/aws-ofi-nccl/lib",
        "gather_perf is for the GPU architectures sm_75, and the targets need sm_80 sm_90",
        "it is 2.0.1, and the recipe says 2.19.6",
        "/home/admin/.ssh/id_rsa holds a private key",
    ],
)
def test_the_boot_test_names_each_fault_of_a_broken_image(broken, cause):
    assert cause in broken


def test_an_image_that_fails_its_boot_test_is_removed_with_its_snapshots(cloud, broken):
    assert cloud.leftovers() == []
    assert cloud.json("images", "broken") == []


@pytest.mark.slow
def test_a_plugin_that_lacks_a_library_fails_the_boot_test(cloud, full):
    cloud.recipe("lacking", "base: {recipe: efa-debian13}", shell="rm /usr/lib/*/libhwloc.so*")
    error = cloud.run("build", "lacking", code=1).stderr
    assert "The plugin does not load" in error
    assert "libhwloc" in error


@pytest.mark.slow
def test_a_package_whose_checksum_no_longer_matches_stops_the_bake(cloud, base):
    cloud.recipe("tampered", "base: {recipe: efa-debian13-base}\ncomponents: {conda: {envs: {e: {conda: [zlib]}}}}")
    cloud.run("lock", "tampered")
    lock = json.loads((cloud.dir / "bakery.lock").read_text())
    pins = lock["recipes"]["tampered"]["environments"]["envs/e"]["conda"]
    pins[-1] = pins[-1][:-64] + "0" * 64
    cloud.write("bakery.lock", json.dumps(lock))
    assert "incorrect SHA256" in cloud.run("build", "tampered", code=1).stderr


@pytest.mark.slow
def test_nccl_finds_an_older_plugin_whose_plain_name_is_only_a_link(cloud, base, tmp_path):
    plugin = standins.archive(tmp_path, "aws_ofi_nccl", "1.16.3") | {"version": "1.16.3"}
    recipe = {"base": {"recipe": "efa-debian13-base"}, "components": {"aws_ofi_nccl": plugin}}
    cloud.write("recipes/older.yaml", json.dumps(recipe | {"waive": ["plugin-compiler"]}))
    cloud.run("build", "older")
    assert cloud.json("show", "older")["observed"]["aws_ofi_nccl"] == "1.16.3, interface v9"


@pytest.mark.slow
def test_real_pytorch_brings_its_own_nccl(cloud, full):
    cloud.recipe("torch", "base: {recipe: efa-debian13}\ncomponents: {conda: {envs: {t: {pip: [torch, numpy]}}}}")
    image = cloud.build("torch")
    assert "site-packages/nvidia/nccl" in cloud.json("show", "torch")["observed"]["nccl in env t"]
    assert statuses(cloud, image)["the plugin suits the NCCL that the env loads (t)"] == "passed"
