"""The search for an advisory, by today's database.

Images of one distribution hold mostly the same packages. So their distinct packages are pooled, each pool is scanned
once, and its findings are traced back to the images.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from bakery.audit import contents
from bakery.audit.contents import Item
from bakery.audit.scanning import coverage, lookup
from bakery.audit.scanning.lookup import Advisory
from bakery.audit.scanning.scanner import Scanner
from bakery.audit.search.census import Census, CountedImage
from bakery.audit.search.gaps import some_of
from bakery.audit.search.hits import Answer, Hit
from bakery.core.errors import BakeryError
from bakery.core.settings import Settings
from bakery.registry import scans
from bakery.registry.manifest import Manifest, Packages, PythonPackage, SystemPackage
from bakery.registry.scans import Finding, Unscanned

_KERNEL = re.compile(r"linux($|-)|kernel($|[-\d])")


def search(census: Census, advisory_id: str, settings: Settings) -> Answer:
    """Every place in the census's images to which the advisory applies, or `CannotScan`."""
    scanner = Scanner(settings)
    advisory = lookup.advisory(scanner.grype, advisory_id)
    pools: dict[str, _Pool] = {}
    unscanned: dict[tuple[str, str], Unscanned] = {}
    for image, manifest in census.manifests():
        system = repr(manifest.distribution or manifest.os)
        if system not in pools:
            pools[system] = _Pool(manifest, advisory)
        pools[system].add(image, manifest)
        unscanned |= {(each.kind, each.package): each for each in coverage.unscanned(manifest)}

    hits: list[Hit] = []
    warnings = []
    for pool in pools.values():
        scan = scanner.scan(pool.as_manifest())
        warnings += scan.warnings
        if scan.lacks_the_system:
            cause = BakeryError("The database has no advisories for their operating system.")
            for image in pool.images:
                census.gaps.add("The system packages of {} were not scanned.", image.name, cause)
        for finding in scan.findings:
            if any(map(finding.goes_by, advisory.ids)):
                hits += pool.hits(finding)
    if not (hits or advisory.packages):
        cause = BakeryError("It may be new, or about software that no scanner covers.", "Check the id.")
        census.gaps.add("The database has no affected package for {}.", advisory_id, cause)

    rank = {id(image): number for number, image in enumerate(census.images)}
    hits.sort(key=lambda hit: (rank[id(hit.image)], hit.item.where, hit.item.name))
    warnings += _about_unscanned(list(unscanned.values()), advisory)
    return Answer(hits, [f"By the database of {advisory.database_built}."], warnings)


def _about_unscanned(unscanned: list[Unscanned], advisory: Advisory) -> Iterator[str]:
    if unscanned:
        yield f"Unscanned, since no scanner covers them: {scans.unscanned_in_words(unscanned)}."
    if named := sorted({each.package for each in unscanned if canonicalize_name(each.package) in advisory.packages}):
        yield (
            f"The advisory names {some_of(named)}, of which an image has an unscanned copy. "
            f"`bakery find {named[0]}` lists its versions."
        )


@dataclass
class _Pool:
    """The distinct system and Python packages of one distribution's images, and which images have each."""

    sample: Manifest
    advisory: Advisory
    images: list[CountedImage] = field(default_factory=list)
    holders: dict[Item, list[CountedImage]] = field(default_factory=lambda: defaultdict(list))
    system: dict[tuple[str, str], list[Item]] = field(default_factory=lambda: defaultdict(list))  # by name and version
    python: dict[str, Item] = field(default_factory=dict)  # by a place of its own, which its findings name

    def add(self, image: CountedImage, manifest: Manifest) -> None:
        self.images.append(image)
        for item in dict.fromkeys(contents.of(manifest)):
            if item not in self.holders:
                self._add_new(item)
            self.holders[item].append(image)

    def _add_new(self, item: Item) -> None:
        if item.kind == "python":
            self.python[f"{item.where}/{len(self.python)}"] = item
        elif item.kind == "system" and not self._is_unrelated_kernel(item):
            self.system[item.name, _without_epoch(item.version)].append(item)

    def _is_unrelated_kernel(self, item: Item) -> bool:
        """Each version of a kernel has thousands of findings, which would make grype's report huge."""
        if not _KERNEL.match(item.source or item.name):
            return False
        return not any(_KERNEL.match(name) for name in self.advisory.packages)

    def as_manifest(self) -> Manifest:
        system = [_system_package(item) for items in self.system.values() for item in items]
        python = {place: [_python_package(item)] for place, item in self.python.items()}
        packages = Packages(system=system, conda={}, pip={}, python=python)
        return self.sample.model_copy(update={"name": f"the packages of {self.sample.os}", "packages": packages})

    def hits(self, finding: Finding) -> list[Hit]:
        """A partial inventory's package has the finding too, if another image names the source of the same."""
        if finding.kind == "system":
            items = self.system[finding.package, _without_epoch(finding.installed)]
        else:
            items = [self.python[finding.where]]
        return [Hit(image, item, finding=finding) for item in items for image in self.holders[item]]


def _without_epoch(version: str | None) -> str:
    """An SBOM has rpm's epoch apart from the version."""
    return re.sub(r"^\d+:", "", version or "")


def _system_package(item: Item) -> SystemPackage:
    version = item.version or ""
    return SystemPackage(
        name=item.name, version=version, arch="", source=item.source, source_version=item.source_version
    )


def _python_package(item: Item) -> PythonPackage:
    return PythonPackage(name=item.name, version=item.version or "", system_package=item.system_package)
