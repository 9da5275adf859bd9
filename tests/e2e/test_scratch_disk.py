"""The scripts that mount and remove a builder's scratch disk, under QEMU beside NVMe disks that are files."""

import json
import os
import shlex
import subprocess

import pytest

from bakery.bake.ami import scratch_disk
from bakery.core import assets
from tests.e2e.test_instance_store import DEBIAN_ARCH, root
from tests.standins.nvme_machine import NvmeMachine

__all__ = ["root"]

pytestmark = pytest.mark.slow

GIB = 2**30
INPUTS = "/var/tmp/bakery"
MOUNT = f"sudo sh -c {shlex.quote(scratch_disk.SCRIPT.read_text())} - {scratch_disk.DEVICE} 1"
WIPE = f"""sudo bakery_inputs={INPUTS} bakery_bin={INPUTS}/bin bakery_build={INPUTS}/build bakery_container=false \\
    sh -c {shlex.quote((assets.ROLES / "cleanup/files/wipe.sh").read_text())}"""


@pytest.fixture(scope="module")
def image(cloud):
    kernel = f"apt-get install -y --no-install-recommends linux-image-cloud-{DEBIAN_ARCH} initramfs-tools e2fsprogs"
    scripts = [{"run": f"apt-get update && {kernel}"}]
    recipe = {"os": "debian13", "scripts": scripts}
    cloud.write("recipes/builder.yaml", json.dumps(recipe))
    return cloud.build("builder")


@pytest.fixture
def machine(root, tmp_path):
    """Beside the scratch disk are a twin, a volume in use, one of another size, and a blank disk of the host."""
    created = NvmeMachine(tmp_path, root, ["voltwin", "volused", "volsmall", "AWSstore", "volscratch"])
    for serial in ("voltwin", "volused", "AWSstore", "volscratch"):
        os.truncate(created.file(serial), GIB)
    subprocess.run(["mkfs.ext4", "-q", created.file("volused")], check=True)
    yield created
    created.end()


def serial_under(machine, path):
    """The serial number of the disk that holds a path. The root disk has none."""
    return machine.run(f"lsblk -no SERIAL $(findmnt -no SOURCE --target $(realpath {path}))")


def test_only_the_scratch_disk_is_taken_and_it_outlives_a_reboot_but_not_the_clean_up(machine):
    machine.boot("builder")
    assert "There are 2 blank volumes" in machine.run(MOUNT)
    machine.run(f"touch {INPUTS}/upload/inputs.tar && sudo rm -r {INPUTS}")

    machine.run("sudo mkswap $(lsblk -pno NAME,SERIAL | awk '$2 == \"voltwin\" { print $1 }')")
    machine.run(f"{MOUNT}\necho kept >{INPUTS}/upload/inputs.tar")
    assert serial_under(machine, f"{INPUTS}/upload") == "volscratch"
    assert serial_under(machine, f"{INPUTS}/mamba") == ""

    machine.power_off()
    machine.serials.reverse()  # EC2 does not keep the order of NVMe devices
    machine.boot("builder")
    assert machine.run(f"cat {INPUTS}/upload/inputs.tar") == "kept"

    # In one login, since the clean-up removes the key. A program that is still in the folder must not stop it.
    left = machine.run(f"""
        (cd {INPUTS} && exec sleep 600) </dev/null >/dev/null 2>&1 &
        {WIPE} </dev/null
        sudo find /var/tmp /etc/systemd/system -name '*bakery' -o -name 'bakery-mamba' -o -name '*bakery.mount'
        grep bakery /proc/self/mountinfo || true
        """)
    assert left == ""
