"""All that an image holds, as one list: what `find` searches and `scan` accounts for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bakery.audit import downloads
from bakery.core.printable import printable
from bakery.registry.manifest import Packages
from bakery.registry.manifest_diff import AnyManifest

Kind = Literal["system", "conda", "python", "download", "component"]

SYSTEM = "system"  # the place of what belongs to no environment
_MOST_NAMED = 3


@dataclass(frozen=True)
class Item:
    """One package in one place."""

    kind: Kind
    name: str
    version: str | None
    where: str  # an environment's path, `system`, or `component NAME`
    source: str | None = None  # a system package's source package
    source_version: str | None = None
    system_package: str | None = None  # the one that a Python package's files belong to
    conda_package: str | None = None  # likewise
    folder: str | None = None  # in site-packages, for a Python package that another one carries a copy of


def of(manifest: AnyManifest) -> list[Item]:
    """The image's packages, downloads and other components."""
    return [*_managed(manifest.packages), *_python(manifest.packages), *_unmanaged(manifest)]


def partial_warning(manifest: AnyManifest) -> str | None:
    """What to tell whoever asks about an image that an older release baked."""
    if not manifest.packages.is_partial:
        return None
    return (
        f"The inventory of {manifest.name} is partial: an older bakery left out source packages, so that advisories "
        "such as glibc's and OpenSSL's are missed, and Python packages outside conda's environments. "
        f"The next bake of {manifest.recipe} has them."
    )


def unreadable_warning(manifest: AnyManifest) -> str | None:
    """What to tell whoever asks about an image whose bake met metadata or folders that it could not read."""
    unreadable = manifest.packages.unreadable
    if not unreadable:
        return None
    named = [f"{printable(path)} ({printable(reason)})" for path, reason in list(unreadable.items())[:_MOST_NAMED]]
    if len(unreadable) > _MOST_NAMED:
        named.append(f"{len(unreadable) - _MOST_NAMED} more, which `bakery show {manifest.name} --json` lists")
    return f"The inventory of {manifest.name} may lack packages, since its bake could not read {', '.join(named)}."


def _managed(packages: Packages) -> Iterator[Item]:
    for system in packages.system:
        yield Item("system", system.name, system.version, SYSTEM, system.source, system.source_version)
    for prefix, from_conda in packages.conda.items():
        for conda in from_conda:
            yield Item("conda", conda.name, conda.version, prefix)


def _python(packages: Packages) -> Iterator[Item]:
    if packages.python is None:
        for prefix, from_pip in packages.pip.items():
            for pip in from_pip:
                yield Item("python", pip.name, pip.version, prefix)
        return
    for place, found in packages.python.items():
        for each in found:
            yield Item(
                "python",
                each.name,
                each.version,
                place,
                system_package=each.system_package,
                conda_package=each.conda_package,
                folder=each.folder,
            )


def _unmanaged(manifest: AnyManifest) -> Iterator[Item]:
    fetched = downloads.of(manifest)
    for download in fetched:
        where = f"component {download.component}" if download.component else SYSTEM
        yield Item("download", download.product, download.version, where)
    for name, version in downloads.other_components(manifest, fetched).items():
        yield Item("component", name.replace("_", "-"), version, f"component {name}")
