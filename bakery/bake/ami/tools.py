"""Self-contained programs from conda-forge, for this machine."""

import shutil
import sys
import tempfile
from pathlib import Path

from bakery.catalog.systems import host_arch
from bakery.core import download
from bakery.core.errors import BakeryError
from bakery.recipe.lock import conda_solver
from bakery.recipe.lock.packages import SUBDIR, CondaPackage


def host_subdir() -> str:
    """conda's name for this machine's platform."""
    if sys.platform == "darwin":
        return "osx-arm64" if host_arch() == "arm64" else "osx-64"
    return SUBDIR[host_arch()]


def find(spec: str, cache: Path) -> CondaPackage:
    """The package that a spec such as `packer=1.9.5` chooses for this machine."""
    system = {"__osx": "11.0"} if sys.platform == "darwin" else {"__glibc": "2.28"}
    virtual = {"__unix": "0", **system}
    packages = map(conda_solver.package_of, conda_solver.records([spec], host_subdir(), virtual, cache))
    return next(package for package in packages if package.name == spec.partition("=")[0])


def unpack(package: CondaPackage, target: Path) -> None:
    """Download a package, verify it, and put its files at `target` in place of what is there."""
    from rattler.package_streaming import extract

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        archive = Path(scratch, Path(package.path).name)
        with archive.open("wb") as sink:
            found = download.fetch(package.url, sink)
        if found != package.sha256:
            raise BakeryError(f"{package.path} has sha256 {found}, not {package.sha256}.", "Check the network.")
        extract(archive, Path(scratch, "files"))
        shutil.rmtree(target, ignore_errors=True)
        Path(scratch, "files").rename(target)
