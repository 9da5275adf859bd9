"""Where vendors publish their archives, and the checksums that independent sources record for some."""

from bakery.catalog.systems import DEBIAN_ARCH, MACHINE, Arch

_NVIDIA = "https://developer.download.nvidia.com/compute"
_EFA = "https://efa-installer.amazonaws.com/aws-efa-installer"
EFA_KEY = f"{_EFA}.key"

# A toolkit's file name holds the version of the driver that it bundles.
CUDA_RUNFILES = {"12.4.1": "550.54.15", "12.9.1": "575.57.08", "13.0.2": "580.95.05", "13.2.1": "595.58.03"}


def efa_installer(version: str) -> str:
    return f"{_EFA}-{version}.tar.gz"


def efa_driver(version: str) -> str:
    return f"https://github.com/amzn/amzn-drivers/archive/refs/tags/efa_linux_{version}.tar.gz"


def nvidia_driver(version: str, arch: Arch) -> str:
    return f"https://us.download.nvidia.com/tesla/{version}/NVIDIA-Linux-{MACHINE[arch]}-{version}.run"


def driver_extra(name: str, version: str, arch: Arch) -> str:
    platform = "linux-sbsa" if arch == "arm64" else "linux-x86_64"
    return f"{_NVIDIA}/nvidia-driver/redist/{name}/{platform}/{name}-{platform}-{version}-archive.tar.xz"


def cuda_toolkit(version: str, arch: Arch) -> str:
    suffix = "_sbsa" if arch == "arm64" else ""
    return f"{_NVIDIA}/cuda/{version}/local_installers/cuda_{version}_{CUDA_RUNFILES[version]}_linux{suffix}.run"


def nvidia_source(project: str, tag: str) -> str:
    return f"https://github.com/NVIDIA/{project}/archive/{tag}.tar.gz"


def gdrcopy(version: str) -> str:
    """The first release of a series is tagged v2.5, not v2.5.0."""
    tag = version.removesuffix(".0") if version.count(".") == 2 else version
    return nvidia_source("gdrcopy", f"v{tag}")


def plugin(version: str) -> str:
    """The release asset, which unlike the tag's archive has `configure`."""
    name = f"{version}-aws" if (1, 7) <= tuple(map(int, version.split("."))) < (1, 14) else version
    asset = version if version == "1.13.0" else name
    return f"https://github.com/aws/aws-ofi-nccl/releases/download/v{name}/aws-ofi-nccl-{asset}.tar.gz"


def container_toolkit(version: str, arch: Arch, deb: bool) -> str:
    kind = f"deb_{DEBIAN_ARCH[arch]}" if deb else f"rpm_{MACHINE[arch]}"
    project = "nvidia-container-toolkit"
    return f"https://github.com/NVIDIA/{project}/releases/download/v{version}/{project}_{version}_{kind}.tar.gz"


def plugin_tag_archive(version: str) -> str:
    return f"https://github.com/aws/aws-ofi-nccl/archive/v{version}.tar.gz"


SHA256 = {
    # From the EC2 User Guide and ParallelCluster.
    efa_installer("1.51.0"): "83993044fa4df3dc2f8b5c2f7051d61b9689441be023a2c92ea51d3f53f2465c",
    efa_installer("1.50.0"): "fa6dff8593d866866c13cb4640d9059835cd4efa427971f100ab40c97bef2841",
    efa_installer("1.49.0"): "cf2e9281a2328a243c76f911a490faed43ca0fecfe4733c25e34b2e92a32c309",
    efa_installer("1.45.0"): "25ba26a0877fe3317390dc126aad2f23e27fc461cf0b940004f032cb342fa539",
    efa_installer("1.43.3"): "6c470ebce254c7165347b5048895ac2996c88567271642297f4c597738300652",
    efa_installer("1.38.0"): "4f436954f35ad53754b4d005fd8d0be63de3b4184de41a695b504bdce0fecb22",
    efa_installer("1.34.0"): "bd68839e741b0afd3ec2e37d50603803cfa7a279c120f0a736cc57c2ff2d7fdc",
    # From Spack.
    cuda_toolkit("12.4.1", "x86_64"): "367d2299b3a4588ab487a6d27276ca5d9ead6e394904f18bccb9e12433b9c4fb",
    cuda_toolkit("12.9.1", "x86_64"): "0f6d806ddd87230d2adbe8a6006a9d20144fdbda9de2d6acc677daa5d036417a",
    cuda_toolkit("13.0.2", "x86_64"): "81a5d0d0870ba2022efb0a531dcc60adbdc2bbff7b3ef19d6fd6d8105406c775",
    cuda_toolkit("13.2.1", "x86_64"): "5514a3fe7bcea92b25073c7c100c3e64e7961a7e1dbad6955adb8b59806053f0",
    nvidia_source("nccl", "v2.27.7-1"): "98e6262bd55932c51e7c8ffc50cc764f019e4b94a8fd6694d839ae828ec8d128",
    nvidia_source("nccl", "v2.29.7-1"): "e67239212c395bfdb398a7519491840d06fdf6b599c299f97c7ed0109777bba1",
    nvidia_source("gdrcopy", "v2.4.1"): "faa7e816e9bad3301e53d6721457f7ef5ab42b7aa3b01ffda51f8e5620bb20ed",
    nvidia_source("gdrcopy", "v2.5.1"): "c6d5ebb7dabb89d798f27609511735595004da73af28d93ac041bb5290c4cbec",
    nvidia_source("nccl-tests", "v2.17.6"): "38974e70342150ede0e3fb8fd24bfe60ccbde90fa20241716ba8bb338e6b61a0",
    plugin("1.19.0"): "fd8ecd15f0de88e07b2194637938dadcf247ad3b5150651dfd0bb0c4bb32ff3c",
    plugin_tag_archive("1.18.0"): "12fd67f05872600c485d74b8e3c3a640d063322371170f3a9c17d67a5a2ca681",
    plugin_tag_archive("1.17.2"): "6676f49cdfbaa10e953f18aad55f25812e0a7e716692bc911a69fd55cab42181",
    # These are of `git archive --prefix=TOP/ TAG | gzip -n`, which is how GitHub makes a tag's archive. That gives
    # Spack's sums for GDRCopy, NCCL, nccl-tests and the plugin above. They have not been compared with a download.
    nvidia_source("gdrcopy", "v2.4.4"): "8802f7bc4a589a610118023bdcdd83c10a56dea399acf6eeaac32e8cc10739a8",
    nvidia_source("gdrcopy", "v2.5.2"): "32bc7b2c198dd97ec251de0ff4823252c95e31a4c79a5f843c82514c9af2052b",
    nvidia_source("gdrcopy", "v2.6"): "c9eaf0593567ac5765d04c48cf7923dacb2644240b35bb5f025edb3bde1d5b4f",
    nvidia_source("nccl-tests", "v2.19.6"): "adbd3d27ba6c00bd7b7cf98cc8811c6ad860427ecd5de59527466b21472c0d93",
    plugin_tag_archive("1.17.3"): "0b3313e9ad48226cb143c8f1dead60bcd59a8083e582558ee44a438d58cc23c1",
    plugin_tag_archive("1.19.2"): "940a1458eeaa8bf619a24c10b2d317a665de6dc529874c921fa43f4d78da933e",
    plugin_tag_archive("1.21.1"): "64ed17ba1c948bc54dbc917bcaa2e5b619d28f019e3042546aab8b381b5d804d",
    efa_driver("3.1.0"): "fbbf5c2fd52f2438a4ca402f1d183a20997d5466873301af76d053e0053e0f5d",
}
