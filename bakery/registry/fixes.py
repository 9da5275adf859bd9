"""The fixes that `upgrade` could bring to an image, and those that its bake is known to have gone without."""

from pydantic import Field

from bakery.recipe import upgrade
from bakery.registry.document import Document
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record, folder
from bakery.registry.scans import Finding, Scan


class MissedFixes(Document):
    """An image's missed-fixes.json, which the nightly run writes after a bake with `upgrade`."""

    fixes: list[str] = Field(description="Each fix that the database knew and the bake lacks: `ID PACKAGE VERSION`.")


def within_reach(manifest: Manifest, scan: Scan) -> list[Finding]:
    """The findings that have a fix in a package which `upgrade` may move."""
    held = {package.name for package in manifest.packages.system if package.held}
    return [
        finding
        for finding in scan.fixable
        if finding.kind == "system" and finding.package not in held and not upgrade.leaves_alone(finding.package)
    ]


def untried(record: Record, manifest: Manifest, scan: Scan) -> list[Finding]:
    """Those that have appeared since the bake. Another bake would miss the rest again, and every night pay a gate."""
    missed = _read(record, manifest)
    return [finding for finding in within_reach(manifest, scan) if _line(finding) not in missed]


def tried_in_vain(record: Record, manifest: Manifest, scan: Scan) -> list[Finding]:
    """Those that the database knew at the bake, which went without them."""
    missed = _read(record, manifest)
    return [finding for finding in within_reach(manifest, scan) if _line(finding) in missed]


def note_missed(record: Record, manifest: Manifest, missed: list[Finding]) -> None:
    """Record what an image lacks although it has only just been upgraded."""
    record.write(_key(manifest), MissedFixes(fixes=sorted(map(_line, missed))).plain())


def _read(record: Record, manifest: Manifest) -> set[str]:
    missed = record.load(_key(manifest), MissedFixes)
    return set(missed.fixes) if missed else set()


def _line(finding: Finding) -> str:
    return f"{finding.id} {finding.package} {finding.fixed_in}"


def _key(manifest: Manifest) -> str:
    return f"{folder(manifest.recipe, manifest.version)}/missed-fixes.json"
