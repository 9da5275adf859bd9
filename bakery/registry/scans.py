"""Scans: the known vulnerabilities of an image, by the database of one day. The record keeps the newest."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from pydantic import Field

from bakery.core.errors import CannotScan
from bakery.recipe.scan import SEVERITIES
from bakery.registry.document import Document, Instant
from bakery.registry.manifest import Packages
from bakery.registry.record import Record, folder

ALL_PACKAGES = "*"
_MOST_NAMED = 5


class Finding(Document):
    """An advisory that applies to one package in one place."""

    id: str = Field(description="The advisory's id, such as a CVE's or a GHSA's.")
    aliases: list[str] = Field(description="Its other ids, such as the CVEs that a GHSA or an ALAS is about.")
    severity: str = Field(description="`critical`, `high`, `medium`, `low`, `negligible` or `unknown`.")
    kind: str = Field(description="`system` or `python`.")
    package: str = Field(description="The installed package's name.")
    source: str | None = Field(description="Its source package, if that is known and has another name.")
    installed: str = Field(description="Its version.")
    fixed_in: str | None = Field(description="The version that fixes it, or null if there is none.")
    where: str = Field(description="`system`, or the path of the environment.")
    folder: str | None = Field(None, description="For a copy inside another package, its folder in site-packages.")
    url: str | None = Field(description="The advisory's page.")

    @property
    def place(self) -> str:
        """Where it is, for a reader, who would otherwise upgrade the package and leave the copy."""
        return f"{self.where} ({self.folder})" if self.folder else self.where

    @property
    def package_names(self) -> set[str]:
        """The normalised names of its package and of that one's source."""
        return {canonicalize_name(name) for name in (self.package, self.source) if name}

    @property
    def rank(self) -> int:
        """Its place among the severities, with 0 for the worst."""
        return SEVERITIES.index(self.severity if self.severity in SEVERITIES else "unknown")

    def reaches(self, severity: str) -> bool:
        """Whether it is of that severity or worse."""
        return self.rank <= SEVERITIES.index(severity)

    def goes_by(self, advisory: str) -> bool:
        """Whether that is its id or one of its aliases, in any case."""
        return advisory.lower() in (name.lower() for name in (self.id, *self.aliases))

    def in_words(self) -> str:
        place = "" if self.kind == "system" else f" in {self.place}"
        fix = f"fixed in {self.fixed_in}" if self.fixed_in else "with no fix"
        return f"{self.id} ({self.severity}) in {self.package} {self.installed}{place}, {fix}"


class Unscanned(Document):
    """Something on the image of which the scan says nothing."""

    kind: str = Field(description="`system`, `conda`, `python`, `download`, `component` or `unmanaged`.")
    package: str = Field(description="Its name, or `*` for all system packages.")
    installed: str | None = Field(description="Its version, if it has one.")
    where: str = Field(description="`system`, the path of the environment, or `component NAME`.")
    reason: str = Field(description="Why no scanner covers it.")


class Scan(Document):
    """An image's scan.json: what grype found in its SBOM."""

    image: str = Field(description="The image's name.")
    when: Instant = Field(description="The time of the scan, in UTC.")
    scanner: str = Field(description="The program and its version.")
    database_built: Instant = Field(description="When the vulnerability database was built.")
    partial: bool = Field(description="Whether the inventory is an older release's, which hides findings.")
    findings: list[Finding] = Field(description="The findings, worst first.")
    unscanned: list[Unscanned] = Field(description="What no scanner covers.")
    warnings: list[str] = Field(description="What else limits the scan, in sentences.")

    @property
    def fixable(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fixed_in]

    @property
    def lacks_the_system(self) -> bool:
        """Whether the database does not have the image's distribution, so that no system package was scanned."""
        return any(each.package == ALL_PACKAGES for each in self.unscanned)

    def require_the_system(self) -> None:
        """Raise unless the system packages were scanned. A threshold that most of an image escapes must not pass it."""
        if self.lacks_the_system:
            cause = f"The database has no advisories for the distribution of {self.image}, so it cannot pass a scan."
            raise CannotScan(cause, "Use a database that has them, or do without the threshold.")

    def in_words(self) -> str:
        """The counts in a phrase. It never says that an image is clean."""
        limits = []
        if self.unscanned:
            limits.append(f"not scanned: {unscanned_in_words(self.unscanned)}")
        if self.partial:
            limits.append("its inventory is partial")
        return "; ".join([tally(self.findings), *limits])


def tally(findings: Sequence[Finding], noun: str = "finding") -> str:
    """Such as `3 findings (1 critical, 2 high), 2 with a fix`."""
    if not findings:
        return f"no {noun}s"
    counts = Counter(SEVERITIES[finding.rank] for finding in findings)
    by_severity = ", ".join(f"{counts[severity]} {severity}" for severity in SEVERITIES if counts[severity])
    fixable = sum(finding.fixed_in is not None for finding in findings)
    plural = "" if len(findings) == 1 else "s"
    return f"{len(findings)} {noun}{plural} ({by_severity}), {fixable} with a fix"


def one_per_advisory(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding of each advisory, however many packages that applies to."""
    first_of_each: dict[str, Finding] = {}
    for finding in findings:
        first_of_each.setdefault(finding.id, finding)
    return list(first_of_each.values())


def first_few(phrases: Sequence[str]) -> list[str]:
    """As many phrases as a message has room for, and then the number of the rest."""
    if len(phrases) <= _MOST_NAMED:
        return list(phrases)
    return [*phrases[:_MOST_NAMED], f"and {len(phrases) - _MOST_NAMED} more"]


def listed(findings: Sequence[Finding]) -> str:
    """The first advisories' findings in a phrase."""
    return "; ".join(first_few([finding.in_words() for finding in one_per_advisory(findings)]))


@dataclass(frozen=True)
class FindingGroup:
    """An advisory's findings in the packages that one source package has given, such as a kernel's half a dozen."""

    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def packages_in_words(self) -> str:
        if len(self.findings) == 1:
            return self.first.package
        return f"{self.first.source or self.first.package} ({len(self.findings)} packages)"


def grouped(findings: Iterable[Finding]) -> list[FindingGroup]:
    """One group for each advisory, source package and place, in the order of the findings."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.id, finding.source or finding.package, finding.place].append(finding)
    return [FindingGroup(members) for members in groups.values()]


def unscanned_in_words(unscanned: Sequence[Unscanned]) -> str:
    """Each download and component by its name, and the packages by their number."""
    phrases = [each.package for each in unscanned if each.kind in ("download", "component")]
    system = [each for each in unscanned if each.kind == "system"]
    if any(each.package == ALL_PACKAGES for each in system):
        phrases.append("all system packages")
    elif system:
        phrases.append(f"{len(system)} of the system packages (NVIDIA's or EFA's)")
    if conda := sum(each.kind == "conda" for each in unscanned):
        phrases.append(f"{conda} of the conda packages")
    if python := sum(each.kind == "python" for each in unscanned):
        phrases.append(f"{python} of the Python packages")
    if origins := dict.fromkeys(each.package for each in unscanned if each.kind == "unmanaged"):
        phrases.append(f"what came without a package manager from {' or '.join(origins)}")
    return ", ".join(dict.fromkeys(phrases))


def new_findings(scan: Scan, baseline: Scan, baseline_packages: Packages) -> list[Finding]:
    """The findings that the baseline lacks. Both scans must be by the same database.

    A finding stays the same one in another version or place of its package, and in another package of its source:
    a kernel's packages have a new name in each version.
    """
    known = {key for finding in baseline.findings for key in _keys(finding)}
    # A partial inventory hides findings, but the very same package must have had them.
    unchanged = {(package.name, package.version) for package in baseline_packages.system if baseline.partial}
    new = []
    for finding in scan.findings:
        is_unchanged = finding.kind == "system" and (finding.package, finding.installed) in unchanged
        if known.isdisjoint(_keys(finding)) and not is_unchanged:
            new.append(finding)
    return new


def partial_baseline_warning(baseline: Scan) -> str:
    return f"The inventory of {baseline.image} is partial, so a finding may count as new although it has it too."


def _keys(finding: Finding) -> set[tuple[str, str, str]]:
    return {(finding.id, finding.kind, name) for name in finding.package_names}


def key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/scan.json"


def read(record: Record, recipe: str, version: str, keys: Collection[str] | None = None) -> Scan | None:
    """The image's newest scan, if it has one. The record's `keys`, if they are at hand, may save the request."""
    if keys is not None and key(recipe, version) not in keys:
        return None
    data = record.read(key(recipe, version), _remedy(recipe, version))
    return None if data is None else Scan.parse(data, record.url(key(recipe, version)), _remedy(recipe, version))


def store(record: Record, recipe: str, version: str, scan: Scan) -> None:
    record.write(key(recipe, version), scan.plain())


def _remedy(recipe: str, version: str) -> str:
    return f"`bakery scan {recipe}:{version}` writes it anew."
