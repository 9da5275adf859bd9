"""Where vendors publish the archives whose addresses take more than a `download` in component.yml can say."""

from bakery.catalog.systems import DEBIAN_ARCH, MACHINE, Arch
from bakery.core.versions import at_least, before

_NVIDIA = "https://developer.download.nvidia.com/compute"
_EFA = "https://efa-installer.amazonaws.com/aws-efa-installer"
EFA_KEY = f"{_EFA}.key"

# A toolkit's file name holds the version of the driver that it bundles.
CUDA_RUNFILES = {"12.4.1": "550.54.15", "12.9.1": "575.57.08", "13.0.2": "580.95.05", "13.2.1": "595.58.03"}


def efa_installer(version: str) -> str:
    return f"{_EFA}-{version}.tar.gz"


def nvidia_driver(version: str, arch: Arch) -> str:
    return f"https://us.download.nvidia.com/tesla/{version}/NVIDIA-Linux-{MACHINE[arch]}-{version}.run"


def driver_extra(name: str, version: str, arch: Arch) -> str:
    """The archive of a daemon that goes with the driver, such as the fabric manager."""
    platform = "linux-sbsa" if arch == "arm64" else "linux-x86_64"
    return f"{_NVIDIA}/nvidia-driver/redist/{name}/{platform}/{name}-{platform}-{version}-archive.tar.xz"


def cuda_toolkit(version: str, arch: Arch) -> str:
    suffix = "_sbsa" if arch == "arm64" else ""
    return f"{_NVIDIA}/cuda/{version}/local_installers/cuda_{version}_{CUDA_RUNFILES[version]}_linux{suffix}.run"


def nccl(tag: str) -> str:
    return f"https://github.com/NVIDIA/nccl/archive/{tag}.tar.gz"


def plugin(version: str) -> str:
    """The release asset of aws-ofi-nccl, which unlike the tag's archive has `configure`."""
    has_aws_suffix = at_least(version, "1.7") and before(version, "1.14")
    name = f"{version}-aws" if has_aws_suffix else version
    asset = version if version == "1.13.0" else name
    return f"https://github.com/aws/aws-ofi-nccl/releases/download/v{name}/aws-ofi-nccl-{asset}.tar.gz"


def container_toolkit(version: str, arch: Arch, *, deb: bool) -> str:
    kind = f"deb_{DEBIAN_ARCH[arch]}" if deb else f"rpm_{MACHINE[arch]}"
    project = "nvidia-container-toolkit"
    return f"https://github.com/NVIDIA/{project}/releases/download/v{version}/{project}_{version}_{kind}.tar.gz"


def plugin_tag_archive(version: str) -> str:
    return f"https://github.com/aws/aws-ofi-nccl/archive/v{version}.tar.gz"
