"""The nightly run's scans of one recipe: of its image, for fixes to bake with, and of `stable`."""

from bakery.audit.scanning import grype
from bakery.audit.scanning.scanner import Scanner
from bakery.recipe.model import Recipe
from bakery.registry import fixes, scans
from bakery.registry.record import Record
from bakery.registry.scans import Finding, Scan
from bakery.release import scan_stage
from bakery.release.recipe_night import RecipeNight


def scan_image_and_stable(record: Record, scanner: Scanner, recipe: Recipe, night: RecipeNight) -> None:
    """Add both scans to the night. One that an earlier step has made is not made again."""
    is_asked_for = recipe.written.scan is not None or recipe.written.upgrade != "none"
    # The database is a large download from a third party, so only a recipe that asks causes the first one.
    if not (is_asked_for or grype.has_database(record.cloud.settings)):
        night.scans.not_scanned = "The recipe asks for no scan, as `scan: {}` would, and there is no database here."
        return
    if night.stable:
        with night.scanning(is_asked_for):
            night.scans.stable = scanner.scan_and_record(record, record.manifest(recipe.name, night.stable.version))
            if warning := _warning_about_stable(recipe, night.scans.stable):
                night.warn(warning)
    if night.image:
        with night.scanning(is_asked_for):
            night.scans.image = scanner.scan_and_record(record, record.manifest(recipe.name, night.image.version))
            if night.qualification is None:  # so nothing has told yet what `scan` would do to the image
                outcome = scan_stage.run(record, night.image, recipe, scanner)
                night.scans.note(outcome.screening, outcome.refusal)
                if outcome.refusal:
                    night.warn(outcome.refusal.reasons[0])


def fixes_to_bake_with(record: Record, scanner: Scanner, recipe: Recipe, version: str) -> list[Finding]:
    """The fixes that have appeared for an image that the night would otherwise reuse."""
    manifest = record.manifest(recipe.name, version)
    return fixes.untried(record, manifest, scanner.scan_and_record(record, manifest))


def reason_to_bake(found: list[Finding]) -> str:
    """The reason that the new image's manifest and the ledger give."""
    advisories = scans.first_few([finding.id for finding in scans.one_per_advisory(found)])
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


def _warning_about_stable(recipe: Recipe, of_stable: Scan) -> str | None:
    """What to say if `stable` has findings that `fail_on` would not let in as new ones."""
    threshold = recipe.written.scan.fail_on if recipe.written.scan else None
    serious = [finding for finding in of_stable.fixable if threshold and finding.reaches(threshold)]
    if not serious:
        return None
    return f"stable has fixable findings that are {threshold} or worse: {scans.listed(serious)}."
