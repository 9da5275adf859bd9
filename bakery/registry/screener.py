"""Screening an image for `stable`: finding its recipe's `scan`, from whatever folder, and scanning it and `stable`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pydantic import ValidationError

from bakery import aws
from bakery.core import progress, times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.recipe.model import Recipe
from bakery.recipe.scan import ScanRule
from bakery.registry import channels, gates, ledger, scans, screenings
from bakery.registry.images import Image
from bakery.registry.manifest import Manifest
from bakery.registry.pointers import LATEST, STABLE
from bakery.registry.record import Record
from bakery.registry.scans import Scan
from bakery.registry.screenings import Screening
from bakery.registry.stable_policy import Candidate

# The scanner lies above this package. It raises `CannotScan` if it has no fresh database.
ScanFunction = Callable[[Record, Manifest], Scan]


def rule_of(record: Record, image: Image, recipe: Recipe | None) -> ScanRule | None:
    """The recipe's `scan` as it is now, since it is no part of an image. Without the recipe, its last known one."""
    if recipe:
        return recipe.written.scan
    stored = _last_known_rule(record, image)
    if stored is None:
        return None
    try:
        return ScanRule.model_validate(stored)
    except ValidationError:
        cause = f"The stored `scan` of {image.name} is damaged, or a newer release's."
        remedy = f"Run this in the project that has the recipe {image.recipe}, or upgrade bakery."
        raise BakeryError(cause, remedy) from None


def _last_known_rule(record: Record, image: Image) -> Json | None:
    """The newest `scan` that the record has, from the image's bake on.

    Adding or tightening one bakes nothing. So it may show only in what `latest` and `stable` have met with since.
    """
    baked = record.manifest(image.recipe, gates.baked_from_plain_recipe(record, image))
    known = [(baked.created, baked.resolved_recipe.scan)]
    current = ledger.read(record, image.recipe)
    latest = channels.version_of(current, LATEST)
    if latest and latest != baked.version:
        with suppress(BakeryError):  # another image's damaged manifest must not hold this one back
            newest = record.manifest(image.recipe, latest)
            if newest.resolved_recipe.scan is not None:
                known.append((newest.created, newest.resolved_recipe.scan))
    for version in dict.fromkeys([channels.version_of(current, STABLE), latest, image.version]):
        if version and (screening := screenings.read(record, image.recipe, version)):
            known.append((screening.when, screening.rule))
    _, rule = sorted(known, key=lambda entry: times.parse_instant(entry[0]))[-1]
    return rule


def warn_of_a_dropped_rule(record: Record, image: Image, rule: ScanRule | None) -> None:
    """Warn if a `scan` has blocked the image and the recipe at hand has none, as in a checkout that is behind."""
    if rule and rule.fail_on:
        return
    with suppress(*aws.FAILURES):  # without a rule, the screening must not hold the image back
        last = screenings.read(record, image.recipe, image.version)
        if last and last.blocking:
            progress.warn(
                f"The recipe here has no `scan.fail_on`, but one blocked {image.name} at {last.when}: "
                f"{scans.listed(last.blocking)}. Is this checkout up to date?"
            )


def with_rule(candidate: Candidate, rule: ScanRule | None, stable: str | None) -> Candidate:
    """The candidate, marked as in need of a screening if the rule can block it. `stable` is that channel's version."""
    return replace(candidate, needs_screening=bool(rule and rule.fail_on) and stable != candidate.version)


def screened(
    record: Record, candidate: Candidate, rule: ScanRule | None, stable: str | None, scan: ScanFunction
) -> Candidate:
    """The candidate with a screening made just now, if it needs one. That is recorded."""
    candidate = with_rule(candidate, rule, stable)
    if rule is None or not candidate.needs_screening:
        return candidate
    own = scan(record, record.manifest(candidate.recipe, candidate.version))
    own.require_the_system()
    warnings = list(own.warnings)
    new = own.findings
    if stable:
        manifest = record.manifest(candidate.recipe, stable)
        baseline = scan(record, manifest)
        if baseline.partial:
            warnings.append(scans.partial_baseline_warning(baseline))
        accepted = _without_the_waived(baseline, screenings.read(record, candidate.recipe, stable))
        new = scans.new_findings(own, accepted, manifest.packages)
    if unrated := [finding for finding in new if finding.fixed_in and not finding.reaches("negligible")]:
        warnings.append(f"These new findings have no severity yet, so they do not block: {scans.listed(unrated)}.")
    screening = Screening(
        when=times.iso(),
        who=record.cloud.caller,
        rule=rule.model_dump(mode="json", exclude_none=True),
        against=stable,
        objections=screenings.objections(rule, new, times.now().date()),
        warnings=warnings,
    )
    screenings.store(record, candidate.recipe, candidate.version, screening)
    return replace(candidate, screening=screening)


def _without_the_waived(of_stable: Scan, its_screening: Screening | None) -> Scan:
    """What reached `stable` under a waiver stays new. Otherwise no waiver's end would ever have an effect."""
    if its_screening is None:
        return of_stable
    waived = {(each.id, each.package) for each in its_screening.objections if each.waived_until}
    findings = [finding for finding in of_stable.findings if (finding.id, finding.package) not in waived]
    return of_stable.model_copy(update={"findings": findings})
