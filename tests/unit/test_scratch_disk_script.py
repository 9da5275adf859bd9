"""The script that mounts a builder's scratch disk, in a folder, beside programs that touch no disk."""

import getpass

import pytest

from bakery.bake.ami import scratch_disk
from tests.unit.builder import Builder

EBS = "Amazon Elastic Block Store              "
UNIT = "units/var-tmp-bakery.mount"


@pytest.fixture
def builder(tmp_path):
    """A disk that the file `signed` names has a signature. tests/e2e/test_scratch_disk.py has real disks."""
    made = Builder(tmp_path)
    script = scratch_disk.SCRIPT.read_text()
    for real, own in {"/sys/block": "disks", "/etc/systemd/system": "units", "/var/tmp/bakery": "inputs"}.items():
        script = script.replace(real, str(tmp_path / own))
    made.write("script", script)
    made.write(
        "bin/mount", f"#!/bin/sh\nSUDO_USER={getpass.getuser()} sh {tmp_path}/script /dev/xvdbk 1 >{tmp_path}/log"
    )
    (tmp_path / "units").mkdir()
    made.write("signed", "/dev/root\n")
    made.program("programs/lsblk", "echo one")
    made.program("programs/blkid", f'[ "$2" = -o ] || grep -qxF "$2" {tmp_path}/signed || exit 2')
    for name in ("mkfs.ext4", "udevadm", "systemctl"):
        made.program(f"programs/{name}")
    add_disk(made, "root")
    return made


def add_disk(builder, name, model=EBS, gib=1):
    builder.write(f"disks/{name}/size", f"{gib * 2**21}\n")
    builder.write(f"disks/{name}/device/model", f"{model}\n")


def formatted(builder):
    return [call.split()[-1] for call in builder.calls.read_text().splitlines() if call.startswith("mkfs")]


@pytest.mark.parametrize(("name", "model"), [("scratch", EBS), ("xvdbk", "")])
def test_only_the_blank_volume_of_the_right_size_is_formatted(builder, name, model):
    add_disk(builder, name, model)
    add_disk(builder, "larger", gib=2)
    add_disk(builder, "store", "Amazon EC2 NVMe Instance Storage")
    builder.run("mount")
    assert formatted(builder) == [f"/dev/{name}"]
    assert (builder.top / UNIT).exists() and (builder.top / "inputs/mamba").is_symlink()


def test_of_two_blank_volumes_neither_is_formatted(builder):
    add_disk(builder, "scratch")
    add_disk(builder, "twin")
    builder.run("mount")
    assert formatted(builder) == [] and (builder.top / "inputs/upload").is_dir()


def test_a_base_that_cannot_mount_it_bakes_on_the_root_volume(builder):
    add_disk(builder, "scratch")
    builder.program("programs/systemctl", '[ "$1" != start ]')
    builder.run("mount")
    assert "could not be mounted, so the build trees stay on the root volume" in (builder.top / "log").read_text()
    assert not (builder.top / UNIT).exists() and "enable" not in builder.calls.read_text()
    assert (builder.top / "inputs/upload").is_dir()
