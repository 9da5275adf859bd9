"""What on an image no scanner covers. A scan names these, so that its silence is not taken for safety."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from packaging.version import InvalidVersion, Version

from bakery.audit import contents
from bakery.audit.contents import Item
from bakery.registry.manifest_diff import AnyManifest
from bakery.registry.scans import ALL_PACKAGES, Unscanned

# The names in NVIDIA's repositories and in AWS's EFA installer. A distribution's advisories cover only its own builds,
# and the inventory cannot tell those from NVIDIA's, which have the same names.
_OF_VENDORS = (
    *("*nvidia*", "libnvsdm*", "nvlink5*", "nvlsm*", "datacenter-gpu-manager*"),
    *("cuda*", "cudnn*", "gds-tools*", "nsight-*", "libcuda*", "libcudnn*", "libcublas*", "libcufft*", "libcufile*"),
    *("libcupti*", "libcurand*", "libcusolver*", "libcusparse*", "libnpp*", "libnvfatbin*", "libnvjitlink*"),
    *("libnvjpeg*", "libnvrtc*", "libnvshmem*", "libnccl*", "gdrcopy*", "gdrdrv*", "libgdrapi*"),
    *("efa", "efa-*", "libfabric*-aws*", "openmpi*-aws*", "pmix-aws*", "prrte-aws*"),
)
_KEYS_OF_AN_OWN_BASE = ("ami", "name", "ssm")
_KEYS_OF_OWN_STEPS = ("before", "files", "scripts", "roles")


def unscanned(manifest: AnyManifest) -> list[Unscanned]:
    """The downloads and components, then the packages, and last the origins of what no inventory lists."""
    items = contents.of(manifest)
    # A copy that a conda package carries inside says nothing about that package itself.
    matched_as_python = {(item.where, item.conda_package) for item in items if item.conda_package and not item.folder}
    found = []
    for item in sorted(items, key=lambda item: item.kind not in ("download", "component")):
        if item.kind == "conda" and (item.where, item.name) in matched_as_python:
            continue
        if reason := _why_not_covered(item, manifest):
            found.append(
                Unscanned(kind=item.kind, package=item.name, installed=item.version, where=item.where, reason=reason)
            )
    for origin in _unmanaged_origins(manifest):
        reason = "What came from there without a package manager, as a driver or CUDA may, is in no inventory."
        found.append(Unscanned(kind="unmanaged", package=origin, installed=None, where=contents.SYSTEM, reason=reason))
    return found


def whole_system(system: str) -> Unscanned:
    """The entry for a distribution that the database lacks."""
    reason = f"The database has no advisories for {system}."
    return Unscanned(kind="system", package=ALL_PACKAGES, installed=None, where=contents.SYSTEM, reason=reason)


def _why_not_covered(item: Item, manifest: AnyManifest) -> str | None:
    if item.kind == "conda":
        return "No database has advisories for conda packages. Those that hold a Python package are scanned as that."
    if item.kind == "system" and _is_a_vendors(item.name):
        return "It may be a vendor's build, which the distribution's advisories do not cover."
    if item.kind == "python" and not item.system_package and not _is_a_python_version(item.version or ""):
        return "Its version does not follow PEP 440, so no advisory's can be compared with it."
    if item.kind == "download" or (item.kind == "component" and not _is_only_system_packages(item, manifest)):
        return "No scanner knows it. Only the distribution's and Python's packages that it brought are scanned."
    return None


@cache  # `find` asks about the same packages for each of hundreds of images
def _is_a_vendors(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _OF_VENDORS)


@cache
def _is_a_python_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def _is_only_system_packages(component: Item, manifest: AnyManifest) -> bool:
    options = manifest.components[component.where.removeprefix("component ")]
    return component.name == "devtools" or options.get("source") == "distro"


def _unmanaged_origins(manifest: AnyManifest) -> Iterator[str]:
    """What may have put programs on the image that nothing lists."""
    recipes = [link.resolved_recipe for link in manifest.lineage()]
    if any(recipes[0].base.get(key) for key in _KEYS_OF_AN_OWN_BASE):
        yield "the base image"
    if any(getattr(recipe, key, None) for recipe in recipes for key in _KEYS_OF_OWN_STEPS):
        yield "your files, scripts and roles"
