"""`bakery scan`: one image's findings, or those that another image lacks."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from bakery import aws
from bakery.audit import containers
from bakery.audit.scanning import sarif
from bakery.audit.scanning.scanner import Scanner
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe import merge
from bakery.registry import scans
from bakery.registry.container_manifest import ContainerManifest
from bakery.registry.details import ManifestLookup
from bakery.registry.images import VERSION
from bakery.registry.pointers import LATEST, STABLE
from bakery.registry.scans import Finding, Scan


@dataclass(frozen=True)
class ScanResult:
    """A scan, and the findings that were asked for: all, or those that the baseline lacks."""

    recipe: str
    scan: Scan
    findings: list[Finding]
    is_container: bool
    baseline: Scan | None = None

    @property
    def warnings(self) -> list[str]:
        if self.baseline and self.baseline.partial:
            return [*self.scan.warnings, scans.partial_baseline_warning(self.baseline)]
        return self.scan.warnings

    def summary(self) -> Json:
        return {
            **self.scan.plain(),
            "against": self.baseline.image if self.baseline else None,
            "findings": [finding.plain() for finding in self.findings],
            "warnings": self.warnings,
        }

    def sarif(self) -> Json:
        path = merge.own_recipes().get(self.recipe)
        file = os.path.relpath(path) if path else f"recipes/{self.recipe}.yaml"
        subject = f"container:{self.recipe}" if self.is_container else self.recipe
        return sarif.of(self.scan.model_copy(update={"warnings": self.warnings}), self.findings, subject, file)


def run(spelling: str, against: str | None, connect: Callable[[], aws.Cloud], settings: Settings) -> ScanResult:
    """Scan an AMI or a container. An AMI's whole scan goes to the record, also if only a part is asked for."""
    found = containers.find(spelling, connect, settings)
    recipe = containers.manifest_in(found).recipe
    other = None if against is None else containers.find(_in_full(against, recipe), connect, settings)

    scanner = Scanner(settings)
    scan = _scan(scanner, found)
    is_container = isinstance(found, ContainerManifest)
    if other is None:
        return ScanResult(recipe, scan, scan.findings, is_container)
    baseline = _scan(scanner, other)
    new = scans.new_findings(scan, baseline, containers.manifest_in(other).packages)
    return ScanResult(recipe, scan, new, is_container, baseline)


def _in_full(against: str, recipe: str) -> str:
    """`stable`, `latest` or a version alone means the scanned image's own recipe."""
    is_short = against in (STABLE, LATEST) or re.fullmatch(VERSION, against)
    if is_short and against not in merge.available():
        return f"{recipe}:{against}"
    return against


def _scan(scanner: Scanner, found: ManifestLookup | ContainerManifest) -> Scan:
    if isinstance(found, ManifestLookup):
        return scanner.scan_and_record(found.record, found.manifest)
    return scanner.scan(found)
