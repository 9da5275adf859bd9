"""Stand-ins for the vendors' archives, which cannot be downloaded here. Each names the source that it follows.

A stand-in's files are templates. @VERSION@, @MAJOR@, @MINOR@ and @PATCH@ are filled in, and lines that only some
versions have stand between `#% if since("2.5")` and `#% endif`.
"""

import hashlib
import shutil
import subprocess
from pathlib import Path

import jinja2

from bakery.core.versions import numbers

HERE = Path(__file__).parent

TOP_FOLDERS = {
    "aws_ofi_nccl": "aws-ofi-nccl-{}",
    "efa": "aws-efa-installer",
    "efa_driver": "amzn-drivers-efa_linux_{}",
    "fabric_manager": "fabricmanager-linux-x86_64-{}-archive",
    "gdrcopy": "gdrcopy-{}",
    "nccl": "nccl-{}-1",
    "nccl_tests": "nccl-tests-{}",
    "nvlsm": "nvlsm-linux-x86_64-{}-archive",
}
# The first version that has each of these files.
ADDED_IN = {
    "aws_ofi_nccl/m4/get_version.sh": "1.19",
    "gdrcopy/scripts/test_gdrdrv_HAVE_VM_FLAGS_SET.sh": "2.4.3",
    "gdrcopy/scripts/test_gdrdrv_HAVE_PROC_OPS.sh": "2.5",
}
# The plugins are from the EFA installer's changelog. The module is 1.49.0's; 1.50.0's is not known.
INSIDE_THE_INSTALLER = {
    "1.49.0": {"aws_ofi_nccl": "1.20.0", "efa_driver": "3.1.0"},
    "1.50.0": {"aws_ofi_nccl": "1.21.1", "efa_driver": "3.1.0"},
}
# For Kbuild, as @QUICK@: a module loads without type information, which takes longer to make than the module.
QUICK = "CONFIG_DEBUG_INFO_BTF_MODULES="
# Only line statements: the usual delimiters occur in shell and make.
_TEMPLATES = jinja2.Environment(
    line_statement_prefix="#%",
    block_start_string="<<%",
    variable_start_string="<<=",
    comment_start_string="<<#",
    keep_trailing_newline=True,
)


def _pinned(path):
    return {"url": path.as_uri(), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def _stamped(source, target, version, **others):
    text = _TEMPLATES.from_string(source.read_text()).render(since=lambda first: numbers(version) >= numbers(first))
    major, minor, patch = numbers(version)
    values = {"version": version, "major": major, "minor": minor, "patch": patch, "quick": QUICK, **others}
    for name, value in values.items():
        text = text.replace(f"@{name.upper()}@", str(value))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text)
    target.chmod(0o755)


def _lay_out(name, version, top, **others):
    for source in (HERE / name).rglob("*"):
        first = ADDED_IN.get(source.relative_to(HERE).as_posix(), "0")
        if source.is_file() and numbers(version) >= numbers(first):
            _stamped(source, top / source.relative_to(HERE / name), version, **others)


def runfile(folder, name, version):
    _stamped(HERE / f"{name}.run", folder / f"{name}-{version}.run", version)
    return _pinned(folder / f"{name}-{version}.run")


def archive(folder, name, version, **inside):
    """`inside` names other stand-ins to put in, with their versions, which fill in @NAME@."""
    if name == "efa":
        inside = INSIDE_THE_INSTALLER[version] | inside
    top = folder / TOP_FOLDERS[name].format(version)
    _lay_out(name, version, top, **inside)
    for part, number in inside.items():
        _lay_out(part, number, top / part)
    compression = "xztar" if top.name.endswith("-archive") else "gztar"
    return _pinned(Path(shutil.make_archive(str(folder / f"{name}-{version}"), compression, folder, top.name)))


def container_toolkit(folder, version):
    """Folders and packages as in the listing of NVIDIA's nvidia-container-toolkit_1.16.1_deb_amd64.tar.gz."""
    top = folder / f"release-v{version}-stable"
    packages = top / "packages/ubuntu18.04/amd64"
    packages.mkdir(parents=True)
    libraries = ["libnvidia-container1", "libnvidia-container1-dbg", "libnvidia-container-dev"]
    for name in [*libraries, "libnvidia-container-tools", "nvidia-container-toolkit", "nvidia-container-toolkit-base"]:
        root = folder / name
        (root / "DEBIAN").mkdir(parents=True)
        fields = f"Package: {name}\nVersion: {version}-1\nArchitecture: all\nMaintainer: -\nDescription: stand-in\n"
        (root / "DEBIAN/control").write_text(fields)
        if name.endswith("-base"):
            _stamped(HERE / "nvidia-ctk", root / "usr/bin/nvidia-ctk", version)
        subprocess.run(
            ["dpkg-deb", "-b", root, packages / f"{name}_{version}-1_amd64.deb"], check=True, capture_output=True
        )
    return _pinned(Path(shutil.make_archive(str(folder / "toolkit"), "gztar", folder, top.name)))
