"""The nightly run's scans of one recipe: of its image, for fixes to bake with, and of `stable`."""

from dataclasses import dataclass, field

from bakery.audit.scanning import grype
from bakery.audit.scanning.scanner import Scanner
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.model import Recipe
from bakery.registry import fixes, scans
from bakery.registry.record import Record
from bakery.registry.scans import Finding, Scan
from bakery.registry.screenings import Screening
from bakery.registry.verdicts import Verdict

_MOST_NAMED = 5


def asks_for_scans(recipe: Recipe) -> bool:
    return recipe.written.scan is not None or recipe.written.upgrade != "none"


def is_scanned(recipe: Recipe, settings: Settings) -> bool:
    """The database is a large download from a third party, so only a recipe that asks causes the first one."""
    return asks_for_scans(recipe) or grype.has_database(settings)


@dataclass
class NightScans:
    """What the night's scans found for one recipe."""

    image: Scan | None = None
    stable: Scan | None = None
    screening: Screening | None = None
    rebaked_for: list[Finding] = field(default_factory=list)
    not_scanned: str | None = None  # why, if a scan is lacking
    is_untested: bool = False  # the recipe asks for scans, and one could not be made

    def note(self, screening: Screening | None, refusal: Verdict | None) -> None:
        """Keep what the recipe's `scan` has said of the night's image."""
        self.screening = screening
        if refusal and refusal.verdict == "untested":
            self.is_untested = True

    def summary(self) -> Json:
        return {
            "image": self.image.plain() if self.image else None,
            "stable": self.stable.plain() if self.stable else None,
            "screening": self.screening.plain() if self.screening else None,
            "rebaked_for": [finding.plain() for finding in self.rebaked_for],
            "not_scanned": self.not_scanned,
        }


def fixes_to_bake_with(record: Record, scanner: Scanner, recipe: Recipe, version: str) -> list[Finding]:
    """The fixes that have appeared for an image that the night would otherwise reuse."""
    manifest = record.manifest(recipe.name, version)
    return fixes.untried(record, manifest, scanner.scan_and_record(record, manifest))


def reason_to_bake(found: list[Finding]) -> str:
    """The reason that the new image's manifest and the ledger give."""
    advisories = list(dict.fromkeys(finding.id for finding in found))
    if len(advisories) > _MOST_NAMED:
        advisories[_MOST_NAMED:] = [f"and {len(advisories) - _MOST_NAMED} more"]
    return f"fixes appeared for {', '.join(advisories)}"


def note_missed_fixes(record: Record, scanner: Scanner, recipe: Recipe, version: str) -> None:
    """Record the fixes that tonight's bake did not get."""
    manifest = record.manifest(recipe.name, version)
    if missed := fixes.within_reach(manifest, scanner.scan_and_record(record, manifest)):
        fixes.note_missed(record, manifest, missed)


def warning_about_missed_fixes(record: Record, scanner: Scanner, recipe: Recipe, version: str) -> str | None:
    """What to say on each night that an image lacks fixes for which the run will not bake again."""
    manifest = record.manifest(recipe.name, version)
    missed = fixes.tried_in_vain(record, manifest, scanner.scan_and_record(record, manifest))
    if not missed:
        return None
    return (
        f"`upgrade: {recipe.written.upgrade}` did not bring these fixes: {scans.listed(missed)}. The builder's "
        f"repositories may lack them. They cause no further bake; `bakery build {recipe.name} --force` tries again."
    )


def warning_about_stable(recipe: Recipe, of_stable: Scan) -> str | None:
    """What to say if `stable` has findings that `fail_on` would not let in as new ones."""
    threshold = recipe.written.scan.fail_on if recipe.written.scan else None
    serious = [finding for finding in of_stable.fixable if threshold and finding.reaches(threshold)]
    if not serious:
        return None
    return f"stable has fixable findings that are {threshold} or worse: {scans.listed(serious)}."
