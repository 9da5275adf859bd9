"""Stand-ins for the vendors' archives, which cannot be downloaded here. docs/verification.md lists them."""

import hashlib
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def _pinned(path):
    return {"url": path.as_uri(), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def _stamped(source, target, version):
    target.write_text(source.read_text().replace("@VERSION@", version))
    target.chmod(0o755)


def runfile(folder, name, version):
    _stamped(HERE / f"{name}.run", folder / f"{name}-{version}.run", version)
    return _pinned(folder / f"{name}-{version}.run")


def archive(folder, name, version, **inside):
    """`inside` names other stand-ins to put in, with their versions."""
    top = folder / f"{name}-{version}"
    for target, part, number in [(top, name, version), *((top / k, k, v) for k, v in inside.items())]:
        shutil.copytree(
            HERE / part, target, copy_function=lambda s, t, n=number: _stamped(Path(s), Path(t), n), dirs_exist_ok=True
        )
    return _pinned(Path(shutil.make_archive(str(top), "gztar", folder, top.name)))


def container_toolkit(folder, version):
    packages = folder / "toolkit/packages/ubuntu18.04/amd64"
    packages.mkdir(parents=True)
    names = "libnvidia-container1 libnvidia-container-tools libnvidia-container-dev nvidia-container-toolkit-base"
    for name in [*names.split(), "nvidia-container-toolkit"]:
        root = folder / name
        (root / "DEBIAN").mkdir(parents=True)
        fields = f"Package: {name}\nVersion: {version}-1\nArchitecture: all\nMaintainer: -\nDescription: stand-in\n"
        (root / "DEBIAN/control").write_text(fields)
        if name.endswith("-base"):
            (root / "usr/bin").mkdir(parents=True)
            _stamped(HERE / "nvidia-ctk", root / "usr/bin/nvidia-ctk", version)
        subprocess.run(
            ["dpkg-deb", "-b", root, packages / f"{name}_{version}-1_amd64.deb"], check=True, capture_output=True
        )
    return _pinned(Path(shutil.make_archive(str(folder / "toolkit"), "gztar", folder, "toolkit")))
