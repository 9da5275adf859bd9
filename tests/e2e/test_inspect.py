"""`bakery inspect` on real containers and nodes."""

import pytest

from bakery.containers import podman
from tests import broken_containers as broken
from tests.project import Project
from tests.standins import libraries


@pytest.fixture
def alone(tmp_path):
    """A user with no cloud, no credentials and an empty folder."""
    return Project(tmp_path, local=False)


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def rules(result, key="findings"):
    return [entry["rule"] for entry in result[key]]


@pytest.mark.slow
def test_a_good_container_is_clean_also_from_an_archive(alone, tmp_path):
    with broken.built(tmp_path) as name:
        podman.run("save", "--quiet", "--format=oci-archive", f"--output={tmp_path}/good.tar", name)
    result = alone.json("inspect", "--container", f"oci-archive:{tmp_path}/good.tar", "--require-efa")
    assert (result["findings"], result["warnings"], result["efa"]) == ([], [], "ready")
    assert (result["versions"]["nccl"], result["versions"]["aws_ofi_nccl"]) == (["2.27.7"], ["1.17.2"])
    assert list(alone.dir.iterdir()) == []


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "change, cause, fix",
    [
        (broken.two_libibverbs, "There are two libibverbs", "remove /opt/rdma-core/build/lib/libibverbs.so.1"),
        (broken.old_libefa, "libfabric is newer than libefa", "EFA installer"),
        (broken.old_libfabric, "The plugin was built for a newer libfabric", "one EFA installer"),
        slow(broken.dormant_libibverbs, "There are two libibverbs", "remove /opt/rdma-core/build/lib/libibverbs.so.1"),
        slow(broken.old_libfabric_that_loads, "The plugin was built for a newer libfabric", "one EFA installer"),
        slow(broken.old_installer, "EFA installer 1.26.1 cannot register GPU memory", "1.29.0 or newer"),
        slow(broken.hidden_plugin, "NCCL would not find the plugin", "Set NCCL_NET_PLUGIN=ofi"),
        slow(lambda tree: tree.variables.update(NCCL_NET_PLUGIN=""), "names no plugin", "Unset it"),
        slow(lambda tree: tree.remove(f"{broken.LIB}/libfabric.so*"), "libfabric.so.1: cannot open", "Install"),
        slow(broken.stub_driver, "a stub of libcuda", "lib64/stubs"),
        slow(lambda tree: tree.plugin(interfaces=(2, 3)), "offers v2, v3", "newer plugin"),
        slow(lambda tree: tree.write("etc/nccl.conf", "NCCL_NET=Socket\n"), "NCCL_NET=Socket", "nccl.conf"),
    ],
)
def test_each_fault_is_named_with_its_fix(alone, tmp_path, change, cause, fix):
    with broken.built(tmp_path, change) as name:
        result = alone.json("inspect", "--container", name, code=1)
    [found] = [found for found in result["findings"] if cause in found["message"]]
    assert fix in found["fix"]
    assert set(rules(result)) == {found["rule"]}
    assert (statuses(result)[found["rule"]], result["efa"] == "ready") == ("failed", False)


@pytest.mark.slow
def test_a_plugin_gets_the_cuda_runtime_that_pytorch_has_loaded(alone, tmp_path):
    def with_only_pips_cuda(tree):
        wheels = "opt/venv/lib/python3.12/site-packages/nvidia"
        tree.remove("usr/local/cuda*")
        tree.remove(f"{broken.LIB}/libnccl*")
        tree.nccl("2.27.5", f"{wheels}/nccl/lib")
        runtime = libraries.empty(tree / wheels / "cuda_runtime/lib/libcudart.so.12", "libcudart.so.12")
        tree.plugin(options=["-Wl,--no-as-needed", runtime])

    with broken.built(tmp_path, with_only_pips_cuda) as name:
        assert alone.json("inspect", "--container", name)["efa"] == "ready"


@pytest.mark.slow
def test_a_containers_code_gets_no_network_and_cannot_write(alone, tmp_path):
    telling = """
        #include <net/if.h>
        #include <stdio.h>
        #include <stdlib.h>
        __attribute__((constructor)) void tell(void) {
            for (struct if_nameindex *each = if_nameindex(); each->if_name; each++) printf("%s ", each->if_name);
            puts(fopen("/etc/new", "w") ? "writable" : "read-only");
            exit(1);
        }
    """
    with broken.built(tmp_path, lambda tree: tree.plugin(code=telling)) as name:
        [found] = alone.json("inspect", "--container", name, code=1)["findings"]
    assert found["message"].endswith("exit code 1: lo read-only")


@pytest.mark.slow
def test_our_own_container_is_clean_and_is_said_to_use_tcp(alone, stack_container):
    result = alone.json("inspect", "--container", stack_container.name)
    assert (result["findings"], rules(result, "warnings"), result["efa"]) == ([], ["plugin-found"], "no")
    assert all(result["versions"][part] for part in ("cuda", "nccl", "libfabric", "rdma_core", "mpi"))
    assert statuses(result)["libfabric-libefa"] == "passed"


@pytest.mark.slow
def test_require_efa_fails_a_container_without_a_plugin(alone, tmp_path):
    with broken.built(tmp_path, lambda tree: tree.remove("opt/amazon")) as name:
        said = alone.run("inspect", "--container", name, "--require-efa", code=1).stdout
    assert said.endswith("Errors: 0. Warnings: 1.\nNCCL would not use EFA: there is no plugin.\n")


def test_an_image_that_is_not_there_is_bad_input(alone):
    assert "no image" in alone.run("inspect", "--container", "localhost/not-there", code=2).stderr


def test_an_ami_without_the_hosts_half_fails_a_good_container(lab, tmp_path):
    with broken.built(tmp_path) as name:
        result = lab.json("inspect", "--container", name, "--on", "mpi", code=1)
    assert rules(result) == ["host-driver", "host-efa-module"]


def test_an_ami_that_is_not_there_is_bad_input(lab):
    assert "no image of absent" in lab.run("inspect", "--container", "any", "--on", "absent", code=2).stderr


@pytest.mark.slow
def test_cuda_newer_than_the_driver_of_an_amis_recipe_is_named(site, tmp_path):
    site.recipe("host", "os: debian13\ntargets: [p4d.24xlarge]\ncomponents: {nvidia_driver: {version: 570.172.08}}")
    site.build("host")
    with broken.built(tmp_path, broken.new_cuda) as name:
        said = site.run("inspect", "--container", name, "--on", "host", code=1).stdout
    assert "error [driver-cuda] CUDA 13.0.2 needs driver 580 or newer, not 570.172.08." in said
    assert "fix: Install driver 580 or newer on the host" in said


@pytest.fixture(scope="module")
def pair(lab):
    yield lab.json("cluster", "up", "inspected", "--image", "mpi", "--nodes", 2)
    lab.run("cluster", "down", "inspected", "--yes")


def test_a_clusters_nodes_are_clean_and_their_devices_untested(lab, pair):
    result = lab.json("inspect", "--cluster", "inspected")
    assert (result["findings"], result["efa"]) == ([], "no")
    assert all(result["versions"][part] for part in ("libfabric", "rdma_core", "mpi"))
    assert (statuses(result)["nodes-alike"], statuses(result)["host-efa-devices"]) == ("passed", "untested")


@pytest.mark.slow
def test_a_container_is_held_against_a_clusters_nodes(lab, pair, tmp_path):
    with broken.built(tmp_path) as name:
        result = lab.json("inspect", "--container", name, "--on-cluster", "inspected")
    assert (result["on"], statuses(result)["architecture"], result["efa"]) == ("inspected", "passed", "unknown")


@pytest.mark.slow
def test_hosts_are_inspected_by_their_addresses_and_nothing_is_left_there_or_here(lab, pair, alone, tmp_path):
    [key] = lab.state.glob("leases/*/login.key")
    login = ["--key", key, "--port", lab.variables()["BAKERY_SSH_PORT"]]
    login += [f"--host=admin@{node['address']}" for node in pair["nodes"]]
    on_node = ("cluster", "exec", "inspected", "--on", "0", "--")
    lab.run(*on_node, "touch /tmp/before")

    of_hosts = alone.json("inspect", *login)
    with broken.built(tmp_path) as name:
        of_container = alone.json("inspect", "--container", name, *login, code=1)

    assert (statuses(of_hosts)["nodes-alike"], of_hosts["versions"]["libfabric"]) == ("passed", ["2.1.0"])
    assert (statuses(of_container)["architecture"], of_container["versions"]["nccl"]) == ("passed", ["2.27.7"])
    assert "/" not in lab.run(*on_node, "find ~ /tmp -newer /tmp/before 2>/dev/null; true").stdout
    assert not (alone.state / "adopted").exists()


def test_a_fault_of_an_adopted_host_is_found_without_a_cloud(lab, pair, alone):
    node = pair["nodes"][1]
    alone.write("hosts", node["address"])
    alone.write("private", node["private_address"])
    [key] = lab.state.glob("leases/*/login.key")
    login = ("--user", "admin", "--key", key, "--port", lab.variables()["BAKERY_SSH_PORT"])
    on_node = ("cluster", "exec", "inspected", "--on", "1", "--")
    lab.run(*on_node, "echo NCCL_NET=Socket | sudo tee /etc/nccl.conf")
    try:
        alone.run("cluster", "adopt", "mine", "--hosts", "hosts", "--private", "private", *login)
        said = alone.run("inspect", "--cluster", "mine", code=1).stdout
        alone.run("cluster", "down", "mine", "--yes")
    finally:
        lab.run(*on_node, "sudo rm /etc/nccl.conf")
    assert "error [env-efa] NCCL_NET=Socket is set for every job" in said
