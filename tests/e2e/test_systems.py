"""The shipped recipes of other systems, on Debian instances that present themselves as those systems."""

import json
import shlex
import subprocess
import textwrap

import pytest

from tests import standins
from tests.nccl_logs import p3dn_log
from tests.replay import replay
from tests.standins.system import bases
from tests.standins.system.bases import disguised

toolbox = bases.toolbox

pytestmark = pytest.mark.slow


def override(cloud, name, **keys):
    """A test recipe that hides the shipped one of its name."""
    cloud.write(f"recipes/{name}.yaml", json.dumps({"extends": name, **keys}))


def requiring(cloud, name, shell):
    """A recipe's `roles`, which fail the bake unless each line of `shell` holds on the builder."""
    task = {"name": f"Require {name}", "ansible.builtin.shell": "set -ex\n" + textwrap.dedent(shell)}
    cloud.write(f"recipes/roles/{name}/tasks/main.yml", json.dumps([task]))
    return [f"./roles/{name}"]


WITHOUT_PEERMEM = """
    test ! -e /etc/modules-load.d/efa_nv_peermem.conf
    test "$(dkms status | grep -c efa-nv-peermem)" = 0
    dkms status | grep '^efa/.*: installed'
    """

# DKMS compiles the driver in a folder of its own, and efa_nv_peermem's script would do so among the sources.
COMPILED_ONCE = """
    test -z "$(find /usr/src/nvidia-* -name '*.o' -o -name Module.symvers)"
    """
# DKMS keeps the Module.symvers of the driver's own build.
WITH_THE_DRIVERS_VERSIONS = """
    kernel=$(ls /lib/modules)
    exported=$(grep -hw nvidia_p2p_get_pages /var/lib/dkms/nvidia/*/$kernel/*/module/Module.symvers | cut -f 1,2)
    modprobe --show-modversions "$(modinfo -k $kernel -F filename efa_nv_peermem)" | grep -xF "${exported:?}"
    modinfo -k $kernel -F depends efa_nv_peermem | grep -x nvidia
    """


def as_root(ssh, *lines):
    script = "\n".join(["kernel=$(ls /lib/modules)", *lines])
    return ssh(f"sudo sh -ec {shlex.quote(script)}")


def assert_rebuilds_get_no_stale_symbol_versions(ssh, driver):
    def newer_driver(version, parameter):
        return f"""
        cp -r /usr/src/nvidia-{driver} /usr/src/nvidia-{version} && cd /usr/src/nvidia-{version}
        sed -i 's/{driver}/{version}/; s/get_pages(void)/get_pages({parameter})/' dkms.conf nvidia/*
        """

    def versions():
        return as_root(ssh, WITH_THE_DRIVERS_VERSIONS)

    rebuild = "dkms remove efa-nv-peermem/1.2.3 -k $kernel; dkms install efa-nv-peermem/1.2.3 -k $kernel"
    first = versions()
    upgrade = f"dkms remove nvidia/{driver} --all; dkms install nvidia/998.1 -k $kernel"
    as_root(ssh, newer_driver("998.1", "int count"), upgrade, rebuild, COMPILED_ONCE)
    second = versions()
    # As for a new kernel, efa_nv_peermem is built while there is no driver to read.
    as_root(ssh, newer_driver("999.1", "long count"), "dkms remove nvidia/998.1 --all", rebuild)
    as_root(ssh, "dkms install nvidia/999.1 -k $kernel")
    assert len({first, second, versions()}) == 3


def base_parts(folder, driver, gdrcopy, efa):
    manager = standins.archive(folder, "fabric_manager", driver)
    return {
        "nvidia_driver": standins.runfile(folder, "nvidia_driver", driver) | {"fabric_manager": manager},
        "gdrcopy": standins.archive(folder, "gdrcopy", gdrcopy),
        "efa": standins.archive(folder, "efa", efa),
    }


def outcome(cloud, name):
    shown = cloud.json("show", name)
    return shown["observed"], {check["name"] for check in shown["checks"] if check["status"] == "passed"}


def sign(folder, installer):
    """With a key of our own. Gives its file and fingerprint."""
    gpg = ["gpg", "--batch", "--homedir", folder, "--passphrase", "", "--pinentry-mode", "loopback"]
    subprocess.run([*gpg, "--quick-generate-key", "stand-in", "ed25519"], check=True, capture_output=True)
    subprocess.run([*gpg, "--detach-sign", installer["url"].removeprefix("file://")], check=True, capture_output=True)
    subprocess.run([*gpg, "--armor", "--output", folder / "key", "--export"], check=True)
    listing = subprocess.check_output([*gpg, "--with-colons", "--list-keys"], text=True)
    subprocess.run(["gpgconf", "--homedir", folder, "--kill", "all"], check=True)
    fingerprint = next(line for line in listing.splitlines() if line.startswith("fpr")).split(":")[9]
    return {"signature": True, "key_url": (folder / "key").as_uri()}, fingerprint


@pytest.fixture(scope="module")
def efa_amzn2(cloud, toolbox, tmp_path_factory):
    """Gives what its build said."""
    tmp_path = tmp_path_factory.mktemp("amzn2")
    parts = base_parts(tmp_path, "570.195.03", "2.4.4", "1.49.0")
    # An env that brings its own NCCL, as PyTorch does, at a tenth of the size.
    parts["conda"] = {"envs": {"pytorch": {"conda": ["python=3.11", "nccl=2.26.2", "cuda-version=12"], "pip": []}}}
    # The default gcc is not the kernel's here, and a plain make, as efa_nv_peermem runs it, must still take that one.
    plain_make = """
    make -C /usr/src/nvidia-570.195.03 KERNEL_UNAME="$(ls /lib/modules)" cc_version_check
    """
    roles = requiring(cloud, "proprietary", WITHOUT_PEERMEM + plain_make)
    override(cloud, "efa-amzn2-base", base=disguised(cloud, toolbox, "amzn2"), components=parts, roles=roles)
    plugin, tests = (
        standins.archive(tmp_path, "aws_ofi_nccl", "1.17.3"),
        standins.archive(tmp_path, "nccl_tests", "2.17.6"),
    )
    override(cloud, "efa-amzn2", components={"aws_ofi_nccl": plugin, "nccl_tests": tests})
    return cloud.run("build", "efa-amzn2").stderr


def test_amazon_linux_2(cloud, efa_amzn2):
    assert "out of support" in efa_amzn2
    observed, passed = outcome(cloud, "efa-amzn2")
    assert observed["nvidia_driver"].endswith(" proprietary")  # the stand-in offers both kinds
    assert observed["nccl"] == "2.26.5"
    assert observed["nccl in env pytorch"].startswith("2.26.2 at /opt/conda/envs/pytorch/")
    assert passed >= {
        "the env activates and is whole (pytorch_p36)",
        "the plugin suits the NCCL that the env loads (pytorch)",
        "the kernel's own compiler built the module",
        "gdrdrv exists and starts at boot",
        "DKMS has installed each of its modules",
        "the persistence daemon is enabled, and no daemon fails for want of a GPU",
        "there is one copy of the plugin",
        "~/anaconda3 has conda",
        "amazon-linux-extras keeps the system's Python",
    }
    assert "CC=/usr/bin/gcc14-gcc" in cloud.run("show", "efa-amzn2-base", "--log").stdout


def test_efa_amzn2_passes_its_own_gate_on_a_healthy_p3dn_log(cloud, efa_amzn2):
    cloud.run("cluster", "up", "gate", "--image", "efa-amzn2", "--nodes", "2", "--instance-type", "p3dn.24xlarge")
    with replay(cloud, "gate", p3dn_log(), p3dn_log(), p3dn_log()):
        verdict = cloud.json("qualify", "efa-amzn2", "--cluster", "gate", "--promote")
    cloud.run("cluster", "down", "gate", "--yes")
    assert verdict["verdict"] == "passed"
    assert verdict["promoted"] is True
    for name in ("nvidia-smi lists a GPU", "/dev/gdrdrv exists", "libfabric opens an EFA device"):
        assert [check["rank"] for check in verdict["checks"] if check["name"] == name] == [0, 1]


def test_amazon_linux_2023_with_a_signed_installer_the_full_toolkit_and_nccl_from_source(cloud, toolbox, tmp_path):
    parts = base_parts(tmp_path, "580.167.08", "2.5.1", "1.50.0")
    signed, fingerprint = sign(tmp_path, parts["efa"])
    parts |= {"efa": parts["efa"] | signed, "cuda": standins.runfile(tmp_path, "cuda", "13.0.2")}
    base = disguised(cloud, toolbox, "amzn2023")
    roles = requiring(cloud, "installers", COMPILED_ONCE + WITH_THE_DRIVERS_VERSIONS)
    variables = {"efa_key_fingerprint": fingerprint}
    override(cloud, "efa-amzn2023-base", base=base, components=parts, roles=roles, vars=variables)
    nccl, tests = standins.archive(tmp_path, "nccl", "2.29.7"), standins.archive(tmp_path, "nccl_tests", "2.19.6")
    override(cloud, "efa-amzn2023", components={"nccl": nccl, "nccl_tests": tests})
    assert cloud.build("efa-amzn2023")["ssh_user"] == "ec2-user"
    observed, passed = outcome(cloud, "efa-amzn2023")
    assert observed["nvidia_driver"].endswith(" open")
    assert observed["aws_ofi_nccl"].endswith(", interface v9")
    assert observed["kernel headers"].startswith("kernel6.12-headers-6.12.1-1.")
    assert passed >= {
        "the fabric manager is the driver's exact version, and enabled",
        "gdrdrv exists and starts at boot",
        "efa_nv_peermem follows the open driver and loads at boot",
        "the modules that the installer loads at boot exist",
        "the persistence daemon is enabled, and no daemon fails for want of a GPU",
    }


def test_ubuntu_with_a_reboot_b200_and_docker(cloud, toolbox, tmp_path):
    parts = base_parts(tmp_path, "595.91.07", "2.5.2", "1.50.0")
    parts["nvidia_driver"]["nvlsm"] = standins.archive(tmp_path, "nvlsm", "2025.03.1")
    base = disguised(cloud, toolbox, "ubuntu2404")
    override(cloud, "efa-ubuntu2404-base", base=base, components=parts, targets=["p6-b200.48xlarge"])
    override(cloud, "efa-ubuntu2404", components={"nccl_tests": standins.archive(tmp_path, "nccl_tests", "2.19.6")})
    override(cloud, "efa-ubuntu2404-docker", components={"docker": standins.container_toolkit(tmp_path, "1.19.1")})
    cloud.run("build", "efa-ubuntu2404-docker")
    log = cloud.run("show", "efa-ubuntu2404-base", "--log").stdout
    assert "amazon-ebs.image: changed" in log.partition("TASK [kernel: Reboot]")[2].partition("TASK [")[0]
    assert outcome(cloud, "efa-ubuntu2404-docker")[1] >= {
        "nvlsm and its InfiniBand modules are there",
        "NVIDIA's runtime is the recipe's version, and Docker knows it",
        "the kernel is held, and is the one that boots",
    }


def test_debian_gets_both_of_efas_modules_and_no_installer_signed_by_another_key(cloud, toolbox, tmp_path):
    components = {
        # The oldest of their kinds: no --kernel-module-type, and no folder of scripts.
        "nvidia_driver": standins.runfile(tmp_path, "nvidia_driver", "550.163.01") | {"version": "550.163.01"},
        "gdrcopy": standins.archive(tmp_path, "gdrcopy", "2.4.1") | {"version": "2.4.1"},
        "efa_driver": standins.archive(tmp_path, "efa_driver", "3.1.0") | {"version": "3.1.0"},
        "efa": {"source": "distro"},
    }
    roles = requiring(cloud, "versions", COMPILED_ONCE + WITH_THE_DRIVERS_VERSIONS)
    recipe = {"base": {"recipe": "toolbox"}, "components": components, "roles": roles}
    cloud.write("recipes/modules.yaml", json.dumps(recipe | {"waive": ["driver-cuda", "gdrcopy-cuda"]}))
    with cloud.instance(cloud.build("modules")) as ssh:
        assert_rebuilds_get_no_stale_symbol_versions(ssh, "550.163.01")
    assert outcome(cloud, "modules")[1] >= {
        "the efa module is the recipe's version",
        "gdrdrv exists and starts at boot",
        "efa_nv_peermem follows the open driver and loads at boot",
    }

    installer = standins.archive(tmp_path, "efa", "1.50.0")
    components = {"efa": installer | sign(tmp_path, installer)[0] | {"version": "1.50.0"}}
    cloud.write("recipes/forged.yaml", json.dumps({"base": {"recipe": "toolbox"}, "components": components}))
    error = cloud.run("build", "forged", code=1).stderr
    assert "not signed by the key 4E9091BCBB97A96B26B15E59A05480B1DD2D3CCC" in error


def test_a_runfile_of_another_version_than_the_recipes_fails_the_build(cloud, toolbox, tmp_path):
    driver = standins.runfile(tmp_path, "nvidia_driver", "580.167.08") | {"version": "580.173.02"}
    recipe = {"base": {"recipe": "toolbox"}, "components": {"nvidia_driver": driver}}
    cloud.write("recipes/other.yaml", json.dumps(recipe))
    assert "580.173.02" in cloud.run("build", "other", code=1).stderr
    assert cloud.json("images", "other") == []


def test_an_image_without_a_driver_does_not_load_nvidia_at_boot(cloud, toolbox, tmp_path):
    components = {"efa": standins.archive(tmp_path, "efa", "1.50.0") | {"version": "1.50.0"}}
    roles = requiring(cloud, "driverless", WITHOUT_PEERMEM)
    recipe = {"base": {"recipe": "toolbox"}, "components": components, "roles": roles}
    cloud.write("recipes/driverless.yaml", json.dumps(recipe))
    cloud.run("build", "driverless")
    assert "the modules that the installer loads at boot exist" in outcome(cloud, "driverless")[1]


def test_debians_real_driver_builds_under_dkms(cloud, toolbox):
    # Debian 13's kernels gave this function a fourth argument, which its 550.163.01 driver does not pass.
    bridge = """
        echo '#define pci_resize_resource(d, i, s) pci_resize_resource(d, i, s, 0)' |
            tee -a /usr/src/linux-headers-*-common/include/linux/pci.h
        """
    cloud.recipe("bridged", "base: {recipe: toolbox}", shell=bridge)
    driver = {"source": "distro", "version": "550.163.01", "flavour": "open"}
    recipe = {"base": {"recipe": "bridged"}, "components": {"nvidia_driver": driver}, "waive": ["driver-cuda"]}
    recipe["roles"] = requiring(cloud, "headless", 'test "$(cat /etc/modules-load.d/* | grep -c ^nvidia)" = 0')
    cloud.write("recipes/real-driver.yaml", json.dumps(recipe))
    cloud.run("build", "real-driver")
    observed, passed = outcome(cloud, "real-driver")
    assert observed["nvidia_driver"] == "550.163.01 open"
    assert passed >= {
        "the kernel's own compiler built the module",
        "DKMS has installed each of its modules",
        "modprobe nvidia loads the module",
        "the persistence daemon is enabled, and no daemon fails for want of a GPU",
    }
