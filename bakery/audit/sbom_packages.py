"""An image's operating system and packages as CycloneDX components, with what grype and trivy match them by.

grype reads a source package from the qualifier `upstream` of a package URL, and trivy from properties of its own.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cyclonedx.model import Property
from cyclonedx.model.component import Component, ComponentType
from packageurl import PackageURL

from bakery.registry.manifest import Distribution, Packages, PythonPackage, SystemPackage

_PURL_TYPES = {"apt": "deb", "dnf": "rpm", "yum": "rpm"}
# Where trivy's name of a system is not the `ID` of its /etc/os-release. Unless the system and each package URL have
# trivy's, it finds nothing and exits 0. grype takes the `ID` from a property and from the qualifier `distro`.
_TRIVY_FAMILIES = {"amzn": "amazon"}
# Where the distribution's own Python looks. Elsewhere a system package may hold a vendor's venv or bundled Python.
_SYSTEM_PYTHON = re.compile(r"/usr/lib(64)?/(python|pypy)[\d.]*/")


def properties(**values: str | None) -> list[Property]:
    """bakery's own properties, less those without a value."""
    return _properties("bakery", values)


def components(packages: Packages, distribution: Distribution) -> Iterator[Component]:
    """The operating system, and then its packages, conda's and Python's."""
    yield _operating_system(distribution)
    patched = _patched_by_distribution(packages)
    for package in packages.system:
        yield _system_package(package, distribution, patched.get(package.name, []))
    for prefix, from_conda in packages.conda.items():
        for conda in from_conda:
            qualifiers = {"build": conda.build, "channel": conda.channel, "subdir": conda.subdir}
            yield _in_place(PackageURL("conda", None, conda.name, conda.version, qualifiers), prefix)
    if packages.python is None:
        for prefix, from_pip in packages.pip.items():
            for pip in from_pip:
                yield _in_place(PackageURL("pypi", None, pip.name, pip.version), prefix)
        return
    for place, found in packages.python.items():
        for python in found:
            if not _is_distributions(python, place):
                yield _python_package(python, place)


def _properties(namespace: str, values: Mapping[str, str | None]) -> list[Property]:
    return [Property(name=f"{namespace}:{name}", value=value) for name, value in values.items() if value]


def _family(distribution: Distribution) -> str:
    return _TRIVY_FAMILIES.get(distribution.id, distribution.id)


def _operating_system(distribution: Distribution) -> Component:
    return Component(
        type=ComponentType.OPERATING_SYSTEM,
        name=_family(distribution),
        version=distribution.version,
        bom_ref="system",
        properties=_properties("syft:distro", {"id": distribution.id, "versionID": distribution.version}),
    )


def _is_distributions(package: PythonPackage, place: str) -> bool:
    """Whether the distribution fixes it. That leaves its version as it was, so PyPI's advisories do not apply."""
    return bool(package.system_package and _SYSTEM_PYTHON.match(f"{place}/"))


def _patched_by_distribution(packages: Packages) -> dict[str | None, list[PythonPackage]]:
    """The Python packages that are no components of their own, by their system package."""
    found = defaultdict(list)
    for place, in_place in (packages.python or {}).items():
        for package in in_place:
            if _is_distributions(package, place):
                found[package.system_package].append(package)
    return found


def _system_package(package: SystemPackage, distribution: Distribution, python: list[PythonPackage]) -> Component:
    kind = _PURL_TYPES.get(distribution.packager, "generic")
    version = package.version
    qualifiers = {"arch": package.arch, "distro": f"{distribution.id}-{distribution.version}"}
    if kind == "rpm" and ":" in version:
        qualifiers["epoch"], version = version.split(":", 1)
    facts = properties(held="true") if package.held else []
    for each in python:
        facts += properties(python=f"{each.name} {each.version}")
    if package.source:
        source_version = package.source_version or package.version
        qualifiers["upstream"] = _upstream(kind, package, source_version)
        facts += _source_for_trivy(package.source, source_version)
    purl = PackageURL(kind, _family(distribution), package.name, version, qualifiers)
    return Component(name=package.name, version=version, purl=purl, bom_ref=str(purl), properties=facts)


def _upstream(kind: str, package: SystemPackage, source_version: str) -> str:
    if kind == "rpm":
        return f"{package.source}-{source_version.rpartition(':')[2]}.src.rpm"
    if source_version == package.version:
        return str(package.source)
    return f"{package.source}@{source_version}"  # as after a rebuild, which adds `+b1` to the binary's version


def _source_for_trivy(name: str, version: str) -> list[Property]:
    epoch, colon, rest = version.partition(":")
    if not colon or not epoch.isdecimal():
        epoch, rest = "", version
    upstream, hyphen, release = rest.rpartition("-")
    if not hyphen:
        upstream, release = rest, ""
    values = {"SrcName": name, "SrcEpoch": epoch, "SrcVersion": upstream, "SrcRelease": release}
    return _properties("aquasecurity:trivy", values)


def _python_package(package: PythonPackage, place: str) -> Component:
    purl = PackageURL("pypi", None, package.name, package.version)
    location = f"{place} ({package.folder})" if package.folder else place
    facts = properties(
        prefix=place, folder=package.folder, system_package=package.system_package, conda_package=package.conda_package
    )
    # With these, each scanner reports a package once for each place, and names the place.
    facts += [
        Property(name="syft:location:0:path", value=location),
        Property(name="aquasecurity:trivy:FilePath", value=location),
    ]
    return Component(name=purl.name, version=purl.version, purl=purl, bom_ref=f"{purl} {location}", properties=facts)


def _in_place(purl: PackageURL, prefix: str) -> Component:
    """A package of the conda environment at `prefix`. Several environments may have the same."""
    return Component(
        name=purl.name,
        version=purl.version,
        purl=purl,
        bom_ref=f"{purl} {prefix}",
        properties=properties(prefix=prefix),
    )
