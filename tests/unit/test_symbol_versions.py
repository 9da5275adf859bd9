"""The script that tells efa_nv_peermem's build the symbol versions of NVIDIA's driver."""

import pytest

from bakery.core import assets
from tests.unit.builder import Builder

SCRIPT = assets.ROLES / "nvidia_driver/files/symbol_versions/symbol-versions.sh"
KERNEL = "6.12.0-1"
COMPILED = "0x11111111\tnvidia_p2p_get_pages\tnvidia\tEXPORT_SYMBOL\t\n"


@pytest.fixture
def builder(tmp_path):
    """The script reads `src` for /usr/src, and what it prints is in `answer`."""
    made = Builder(tmp_path)
    made.write("script", SCRIPT.read_text().replace("/usr/src", str(tmp_path / "src")))
    made.write("bin/versions", f"#!/bin/sh\nsh {tmp_path}/script {KERNEL} >{tmp_path}/answer")
    made.program("programs/modinfo", "exit 1")
    return made


def install_driver(builder, crc, vermagic, path="/nvidia.ko"):
    """The lines are those of kmod 30, which prints zeros for a module that `strip --strip-unneeded` has been at."""
    answers = f'*filename*) echo {path} ;; *vermagic*) echo "{KERNEL} {vermagic}" ;;'
    builder.program("programs/modinfo", f'case "$*" in {answers} esac')
    builder.program("programs/modprobe", f"printf '{crc}\\tnvidia_p2p_get_pages\\n0x22222222\\tnvidia_other\\n'")


def add_sources(builder, version, inside="."):
    """NVIDIA's open-gpu-kernel-modules, unlike its runfile, has the modules in `kernel-open`."""
    builder.write(f"src/nvidia-{version}/{inside}/nvidia/nv-p2p.c", "")
    builder.write(f"src/nvidia-{version}/result", COMPILED)
    builder.write(f"src/nvidia-{version}/Makefile", f"all:\n\tcp result {inside}/Module.symvers\nclean:\n")


def answer(builder):
    builder.run("versions")
    return (builder.top / "answer").read_text()


@pytest.mark.parametrize(("crc", "vermagic"), [("0x5b3f3e79", "SMP modversions "), ("0x00000000", "SMP ")])
def test_the_versions_are_those_of_the_installed_driver(builder, crc, vermagic):
    install_driver(builder, crc, vermagic)
    add_sources(builder, "580.1")
    assert answer(builder) == f"{crc}\tnvidia_p2p_get_pages\tnvidia\tEXPORT_SYMBOL\t\n"


def test_a_driver_that_was_stripped_of_its_versions_is_compiled(builder):
    install_driver(builder, "0x00000000", "SMP modversions ")
    add_sources(builder, "580.1")
    assert answer(builder) == COMPILED


def test_a_link_to_another_kernels_driver_is_not_read(builder):
    install_driver(builder, "0x5b3f3e79", "SMP modversions ", f"/lib/modules/{KERNEL}/weak-updates/nvidia.ko")
    add_sources(builder, "580.1")
    assert answer(builder) == COMPILED


@pytest.mark.parametrize("inside", [".", "kernel-open"])
def test_a_kernel_without_a_driver_gets_those_of_the_newest_sources(builder, inside):
    builder.write("src/nvidia-99.1/nvidia/nv-p2p.c", "")
    builder.write("src/nvidia-fs-2.26/Makefile", "")
    add_sources(builder, "580.1", inside)
    assert answer(builder) == COMPILED


def test_without_a_driver_or_its_sources_it_fails(builder):
    builder.run("versions", code=1)
