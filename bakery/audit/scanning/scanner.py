"""Scanning images: the SBOM of each goes to grype, and its report becomes a `Scan`."""

from functools import cached_property

from bakery import aws
from bakery.audit import contents
from bakery.audit.scanning import coverage, grype
from bakery.core import progress, times
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.registry import scans
from bakery.registry.manifest import Manifest
from bakery.registry.manifest_diff import AnyManifest
from bakery.registry.record import Record
from bakery.registry.scans import Finding, Scan


class Scanner:
    """The scans of one command. Only the first may update the database, so that all can be compared."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._may_update = True
        self._recorded: dict[tuple[str, str], Scan] = {}

    @cached_property
    def grype(self) -> grype.Grype:
        return grype.find(self._settings)

    def scan(self, manifest: AnyManifest) -> Scan:
        """The findings in an image, or `CannotScan`. Nothing is stored."""
        from bakery.audit import sbom  # which loads slowly, and most promotions scan nothing

        program = self.grype
        document = sbom.cyclonedx(manifest)
        with progress.step(f"Scan {manifest.name}"):
            report = program.match(document, update=self._may_update)
        self._may_update = False

        unscanned = coverage.unscanned(manifest)
        warnings = list(filter(None, [contents.partial_warning(manifest), contents.unreadable_warning(manifest)]))
        system = report["distro"]
        if not (system["name"] and program.knows_system(system["name"], system["version"])):
            unscanned.append(coverage.whole_system(manifest.os))
            warnings.append(f"The database has no advisories for {manifest.os}, so no system package was scanned.")
        if _is_past_its_end_of_life(report):
            warnings.append(f"{manifest.os} is past its end of life, so its new vulnerabilities may get no advisory.")
        return Scan(
            image=manifest.name,
            when=times.iso(),
            scanner=f"grype {report['descriptor']['version']}",
            database_built=times.iso(times.parse_instant(report["descriptor"]["db"]["status"]["built"])),
            partial=manifest.packages.is_partial,
            findings=_findings(report, document),
            unscanned=unscanned,
            warnings=warnings,
        )

    def scan_and_record(self, record: Record, manifest: Manifest) -> Scan:
        """As `scan`, once for each AMI. A caller who may only read the record gets the scan all the same."""
        key = (record.bucket, manifest.name)
        if key not in self._recorded:
            self._recorded[key] = self.scan(manifest)
            try:
                scans.store(record, manifest.recipe, manifest.version, self._recorded[key])
            except aws.FAILURES as error:
                progress.warn(f"The scan of {manifest.name} is not recorded. {aws.explain(error).message}")
        return self._recorded[key]


def _is_past_its_end_of_life(report: Json) -> bool:
    alerts = [alert for package in report.get("alertsByPackage") or [] for alert in package["alerts"]]
    return any(alert["type"] == "distro-eol" for alert in alerts)


def _findings(report: Json, document: Json) -> list[Finding]:
    """One for each advisory, package and place, worst first. grype names a package by its `bom-ref`."""
    components = {component["bom-ref"]: component for component in document["components"]}
    found = {}
    for match in report["matches"]:
        finding = _finding(match, components[match["artifact"]["id"]])
        found[finding.rank, finding.id, finding.package, finding.installed, finding.place] = finding
    return [found[key] for key in sorted(found)]


def _finding(match: Json, component: Json) -> Finding:
    advisory = match["vulnerability"]
    artifact = match["artifact"]
    properties = {each["name"]: each["value"] for each in component.get("properties", [])}
    is_system = artifact["type"] in ("deb", "rpm")
    source = next((each["name"] for each in artifact["upstreams"] if each["name"] != component["name"]), None)
    return Finding(
        id=advisory["id"],
        aliases=sorted({related["id"] for related in match["relatedVulnerabilities"]} - {advisory["id"]}),
        severity=advisory.get("severity", "unknown").lower(),
        kind="system" if is_system else artifact["type"],
        package=component["name"],
        source=source,
        installed=artifact["version"],
        fixed_in=_fixed_in(match),
        where=properties.get("bakery:prefix", contents.SYSTEM),
        folder=properties.get("bakery:folder"),
        url=advisory.get("dataSource") or None,
    )


def _fixed_in(match: Json) -> str | None:
    """An advisory may name a fix for each line of releases. grype suggests the nearest."""
    fix = match["vulnerability"]["fix"]
    if fix["state"] != "fixed" or not fix["versions"]:
        return None
    suggested = [details["fix"]["suggestedVersion"] for details in match["matchDetails"] if details.get("fix")]
    return str([*suggested, *fix["versions"]][0])
