"""What on an image no scanner covers. A scan names these, so that its silence is not taken for safety."""

from fnmatch import fnmatchcase
from functools import cache

from bakery.audit import contents
from bakery.audit.contents import Item
from bakery.registry.manifest_diff import AnyManifest
from bakery.registry.scans import Unscanned

# The names in NVIDIA's repositories and in AWS's EFA installer. A distribution's advisories cover only its own builds.
_OF_VENDORS = (
    *("nvidia*", "libnvidia*", "kmod-nvidia*", "cuda*", "libcudnn*", "libnccl*", "nvlsm", "gdrcopy*", "libgdrapi"),
    *("efa", "efa-*", "libfabric*-aws*", "openmpi*-aws"),
)
# Debian and Ubuntu build the driver themselves too, from sources of this name.
_DISTRIBUTIONS_DRIVER = "nvidia-graphics-drivers"


def unscanned(manifest: AnyManifest) -> list[Unscanned]:
    """The downloads and components, then the packages."""
    items = contents.of(manifest)
    matched_as_python = {(item.where, item.conda_package) for item in items if item.conda_package}
    found = []
    for item in sorted(items, key=lambda item: item.kind in ("system", "conda")):
        if item.kind == "conda" and (item.where, item.name) in matched_as_python:
            continue
        if reason := _why_not_covered(item, manifest):
            found.append(
                Unscanned(kind=item.kind, package=item.name, installed=item.version, where=item.where, reason=reason)
            )
    return found


def whole_system(system: str) -> Unscanned:
    """The entry for a distribution that the database lacks."""
    reason = f"The database has no advisories for {system}."
    return Unscanned(kind="system", package="*", installed=None, where=contents.SYSTEM, reason=reason)


def _why_not_covered(item: Item, manifest: AnyManifest) -> str | None:
    if item.kind == "conda":
        return "No database has advisories for conda packages. Those that hold a Python package are scanned as that."
    if item.kind == "system" and _is_a_vendors(item):
        return "It is a vendor's package, which the distribution's advisories do not cover."
    if item.kind == "download" or (item.kind == "component" and not _is_only_system_packages(item, manifest)):
        return "No scanner knows it. Only the distribution's and Python's packages that it brought are scanned."
    return None


@cache  # `find` asks about the same packages for each of hundreds of images
def _is_a_vendors(item: Item) -> bool:
    if item.source and item.source.startswith(_DISTRIBUTIONS_DRIVER):
        return False
    return any(fnmatchcase(item.name, pattern) for pattern in _OF_VENDORS)


def _is_only_system_packages(component: Item, manifest: AnyManifest) -> bool:
    options = manifest.components[component.where.removeprefix("component ")]
    return component.name == "devtools" or options.get("source") == "distro"
