"""The scan that comes before an image's gates, so that none is paid for if the image could not become `stable`."""

from dataclasses import dataclass

from bakery.audit.scanning.scanner import Scanner
from bakery.core import times
from bakery.core.errors import CannotScan
from bakery.recipe.model import Recipe
from bakery.registry import channels, ledger, screener, stable_policy
from bakery.registry.document import Status
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.screenings import Screening
from bakery.registry.stable_policy import Candidate
from bakery.registry.verdicts import Verdict


@dataclass(frozen=True)
class ScanOutcome:
    """What the recipe's `scan` says of an image. Both parts are None if it has no say."""

    screening: Screening | None = None
    # In the gates' place. It is never stored: a waiver or a database changes it, and must find no failure standing.
    refusal: Verdict | None = None


def run(record: Record, image: Image, recipe: Recipe | None, scanner: Scanner) -> ScanOutcome:
    """Screen the image against `stable` as it is now, and ask the policy."""
    rule = screener.rule_of(record, image, recipe)
    screener.warn_of_a_dropped_rule(record, image, rule)
    if rule is None:
        return ScanOutcome()
    stable = channels.version_of(ledger.read(record, image.recipe), STABLE)
    try:
        candidate = Candidate(image.recipe, image.version)
        candidate = screener.screened(record, candidate, rule, stable, scanner.scan_and_record)
    except CannotScan as error:
        return ScanOutcome(refusal=_verdict(record, "untested", [error.message, error.details, error.remedy]))
    decision = stable_policy.decide_scan(candidate)
    if decision.outcome == "refuse":
        return ScanOutcome(candidate.screening, _verdict(record, "failed", [decision.cause, decision.remedy]))
    return ScanOutcome(candidate.screening)


def _verdict(record: Record, status: Status, reasons: list[str]) -> Verdict:
    return Verdict(
        verdict=status,
        reasons=[reason for reason in reasons if reason],
        warnings=[],
        proves_efa=False,
        when=times.iso(),
        who=record.cloud.caller,
        gate={},
        value=None,
        unit=None,
        cost=0,
        result=None,
        overridden=False,
        cause="image" if status == "failed" else None,
    )
