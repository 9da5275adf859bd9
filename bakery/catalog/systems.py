"""The operating systems that bakery can bake."""

import platform
from dataclasses import dataclass
from typing import Literal

Arch = Literal["x86_64", "arm64"]

AMAZON, CANONICAL, DEBIAN = "137112412989", "099720109477", "136693071363"


@dataclass(frozen=True)
class System:
    """In `pattern` and `parameter`, {arch} is spelt as EC2 spells it and {deb} as Debian does."""

    name: str
    title: str
    release: tuple[str, str]  # ID and VERSION_ID in /etc/os-release
    packager: Literal["apt", "dnf", "yum"]
    owner: str
    pattern: str
    parameter: str
    ssh_user: str
    root_device: str
    glibc: str
    gcc: int
    libstdcxx: int  # the GCC release that its C++ runtime comes from
    container: str  # the official image, or `bootstrap:SUITE` for mmdebstrap
    support_ended: str | None = None

    def image_pattern(self, arch: Arch) -> str:
        return self.pattern.format(arch=arch, deb=DEBIAN_ARCH[arch])

    def image_parameter(self, arch: Arch) -> str:
        return "/aws/service/" + self.parameter.format(arch=arch, deb=DEBIAN_ARCH[arch])


DEBIAN_ARCH: dict[Arch, str] = {"x86_64": "amd64", "arm64": "arm64"}
MACHINE: dict[Arch, str] = {"x86_64": "x86_64", "arm64": "aarch64"}

SYSTEMS = {
    system.name: system
    for system in (
        System(
            name="amzn2",
            title="Amazon Linux 2",
            release=("amzn", "2"),
            packager="yum",
            owner=AMAZON,
            pattern="amzn2-ami-kernel-5.10-hvm-2.0.*-{arch}-gp2",
            parameter="ami-amazon-linux-latest/amzn2-ami-kernel-5.10-hvm-{arch}-gp2",
            ssh_user="ec2-user",
            root_device="/dev/xvda",
            glibc="2.26",
            gcc=7,
            libstdcxx=7,
            container="public.ecr.aws/amazonlinux/amazonlinux:2",
            support_ended="2026-06-30",
        ),
        System(
            name="amzn2023",
            title="Amazon Linux 2023",
            release=("amzn", "2023"),
            packager="dnf",
            owner=AMAZON,
            # A named kernel, because `default` moves to kernels that pinned drivers cannot build on.
            pattern="al2023-ami-2023.*-kernel-6.12-{arch}",
            parameter="ami-amazon-linux-latest/al2023-ami-kernel-6.12-{arch}",
            ssh_user="ec2-user",
            root_device="/dev/xvda",
            glibc="2.34",
            gcc=11,
            libstdcxx=11,
            container="public.ecr.aws/amazonlinux/amazonlinux:2023",
        ),
        System(
            name="ubuntu2204",
            title="Ubuntu 22.04",
            release=("ubuntu", "22.04"),
            packager="apt",
            owner=CANONICAL,
            pattern="ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-{deb}-server-*",
            parameter="canonical/ubuntu/server/22.04/stable/current/{deb}/hvm/ebs-gp2/ami-id",
            ssh_user="ubuntu",
            root_device="/dev/sda1",
            glibc="2.35",
            gcc=11,
            libstdcxx=12,
            container="docker.io/library/ubuntu:22.04",
        ),
        System(
            name="ubuntu2404",
            title="Ubuntu 24.04",
            release=("ubuntu", "24.04"),
            packager="apt",
            owner=CANONICAL,
            pattern="ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{deb}-server-*",
            parameter="canonical/ubuntu/server/24.04/stable/current/{deb}/hvm/ebs-gp3/ami-id",
            ssh_user="ubuntu",
            root_device="/dev/sda1",
            glibc="2.39",
            gcc=13,
            libstdcxx=14,
            container="docker.io/library/ubuntu:24.04",
        ),
        System(
            name="debian12",
            title="Debian 12",
            release=("debian", "12"),
            packager="apt",
            owner=DEBIAN,
            pattern="debian-12-{deb}-*",
            parameter="debian/release/12/latest/{deb}",
            ssh_user="admin",
            root_device="/dev/xvda",
            glibc="2.36",
            gcc=12,
            libstdcxx=12,
            container="bootstrap:bookworm",
        ),
        System(
            name="debian13",
            title="Debian 13",
            release=("debian", "13"),
            packager="apt",
            owner=DEBIAN,
            pattern="debian-13-{deb}-*",
            parameter="debian/release/13/latest/{deb}",
            ssh_user="admin",
            root_device="/dev/xvda",
            glibc="2.41",
            gcc=14,
            libstdcxx=14,
            container="bootstrap:trixie",
        ),
    )
}


def host_arch() -> Arch:
    return "arm64" if platform.machine().lower() in ("aarch64", "arm64") else "x86_64"
