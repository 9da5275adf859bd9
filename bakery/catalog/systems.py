"""An operating system that bakery can bake. The shipped ones are in systems.toml."""

import platform
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from bakery.catalog.formats import AnyCase, Version
from bakery.core.validation import Model, matching

Arch = Literal["x86_64", "arm64"]

# The accounts that publish these vendors' images.
AMAZON = "137112412989"
CANONICAL = "099720109477"
DEBIAN = "136693071363"

DEBIAN_ARCH: dict[Arch, str] = {"x86_64": "amd64", "arm64": "arm64"}
MACHINE: dict[Arch, str] = {"x86_64": "x86_64", "arm64": "aarch64"}


def _require_known_placeholders(text: str) -> str:
    if re.search(r"[{}]", text.replace("{arch}", "").replace("{deb}", "").replace("{machine}", "")):
        raise ValueError(f"'{text}' has a placeholder other than {{arch}}, {{deb}} and {{machine}}.")
    return text


_ByArch = Annotated[str, AfterValidator(_require_known_placeholders)]
_Day = Annotated[str, matching(r"\d{4}-\d\d-\d\d", "a day, such as 2026-06-30")]
_Word = Annotated[str, matching(r"\w[\w.-]*", "one word of letters, digits and -_.")]


class System(Model):
    """One row of the table of systems."""

    name: str
    title: str = Field(description="Its name in messages.")
    release: tuple[_Word, _Word] = Field(description="`ID` and `VERSION_ID` of its /etc/os-release.")
    packager: Annotated[Literal["apt", "dnf", "yum"], AnyCase] = Field(description="Its package manager.")
    owner: Annotated[str, matching(r"\d{12}", "an account id of 12 digits")] = Field(
        description="The account that publishes its AMIs."
    )
    pattern: _ByArch = Field(description="Their names, with `*`, `{arch}`, `{deb}` or `{machine}`.")
    parameter: _ByArch | None = Field(
        None, description="The SSM parameter that holds the newest, below /aws/service/ unless it starts with /."
    )
    ssh_user: _Word = Field(description="The login user.")
    root_device: Annotated[str, matching(r"/dev/\w+", "a device, such as /dev/sda1")] = Field(
        "/dev/sda1", description="Its AMIs' root device."
    )
    glibc: Annotated[str, matching(r"2\.(1[7-9]|[2-9]\d)", "a glibc from 2.17 on, such as 2.34")] = Field(
        description="Packages are solved for this glibc."
    )
    gcc: int = Field(description="The major version of its compiler.")
    libstdcxx: int = Field(description="The GCC release that its C++ runtime comes from.")
    container: str | None = Field(
        None, description="Its base on the local cloud: a container image, or `bootstrap:SUITE` for Debian."
    )
    support_ended: _Day | None = Field(None, description="The day on which its security updates ended.")
    kernel: Version | None = Field(None, description="Its kernel, if that is too old for some instance types.")
    old_python: bool = Field(False, description="Its Python is too old for Ansible, so bakery brings one.")
    efa_module: bool = Field(True, description="Its kernels have the `efa` module.")
    distro_efa: bool = Field(False, description="Its own libfabric has EFA, for `efa: {source: distro}`.")
    distro_driver: bool = Field(False, description="It has Debian's packages of NVIDIA's driver.")
    libfabric: Version | None = Field(None, description="Its own libfabric, if that is too old for the NCCL plugin.")
    min_efa_installer: Version | None = Field(None, description="The first EFA installer that supports it.")
    max_efa_installer: Version | None = Field(None, description="The last series of the installer that does.")
    plugin_from_installer: dict[Arch, Version] = Field(
        {}, description="By architecture, the first installer that brings the NCCL plugin for it."
    )

    def image_pattern(self, arch: Arch) -> str:
        return _for_arch(self.pattern, arch)

    def image_parameter(self, arch: Arch) -> str | None:
        if self.parameter is None:
            return None
        name = _for_arch(self.parameter, arch)
        return name if name.startswith("/") else f"/aws/service/{name}"


def _for_arch(text: str, arch: Arch) -> str:
    return text.format(arch=arch, deb=DEBIAN_ARCH[arch], machine=MACHINE[arch])


def host_arch() -> Arch:
    """The architecture of the machine that bakery runs on."""
    return "arm64" if platform.machine().lower() in ("aarch64", "arm64") else "x86_64"
