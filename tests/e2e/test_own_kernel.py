"""`build --local --kernel`: Debian's real kernel, under QEMU."""

import json

import pytest

from tests import standins

pytestmark = pytest.mark.slow

OWN_CHECKS = """
checks:
  - name: the modules are loaded
    needs: [kernel]
    run: grep -w ^efa /proc/modules && record running "$(uname -r)" && record seen "$(cat /etc/seen-by-the-role)"
  - name: uname is the real one
    run: sudo dpkg --verify coreutils | { ! grep bin/uname; }
  - name: no unit has failed
    needs: [kernel]
    run: systemctl is-system-running --wait || systemctl --failed | { cat && false; }
"""


@pytest.fixture(scope="module")
def image(cloud):
    components = {
        "nvidia_driver": standins.runfile(cloud.home, "nvidia_driver", "580.167.08") | {"version": "580.167.08"},
        "gdrcopy": standins.archive(cloud.home, "gdrcopy", "2.5.1") | {"version": "2.5.1"},
        "efa_driver": standins.archive(cloud.home, "efa_driver", "3.1.0") | {"version": "3.1.0"},
        "efa": {"source": "distro"},
    }
    text = f"os: debian13\ntargets: [g6.8xlarge]\ncomponents: {json.dumps(components)}"
    cloud.recipe("booted", text, shell="uname -r >/etc/seen-by-the-role")
    cloud.write("recipes/roles/booted/checks/main.yml", OWN_CHECKS)
    cloud.build("booted", "--kernel")
    return cloud.json("show", "booted")


def test_only_checks_that_need_a_device_are_untested(image):
    untested = {check["detail"] for check in image["checks"] if check["status"] == "untested"}
    assert untested == {"needs a GPU", "needs an EFA device"}
    passed = {check["name"] for check in image["checks"] if check["status"] == "passed"}
    assert passed >= {
        "memlock is unlimited in a new login",
        "ptrace is allowed",
        "the kernel has the efa module",
        "gdrdrv exists and starts at boot",
    }


def test_roles_and_the_boot_test_see_the_images_kernel(image):
    assert "-cloud-" in image["kernel"]
    assert image["observed"]["running"] == image["observed"]["seen"] == image["kernel"]


def test_it_is_reused_with_the_flag_and_never_without(cloud, image):
    assert cloud.build("booted", "--kernel")["reused"]
    assert cloud.json("plan", "booted", "--kernel")[0]["action"] == "reuse"
    assert cloud.json("plan", "booted")[0]["action"] == "bake"


def test_an_image_that_does_not_boot_fails_with_its_console_and_leaves_nothing(cloud):
    cloud.recipe("unbootable", shell="for file in /boot/initrd.img-*; do echo damaged >$file; done")
    error = cloud.run("build", "unbootable", "--kernel", code=1).stderr
    assert "did not boot on its own kernel" in error and "Kernel panic" in error
    assert cloud.leftovers() == []
