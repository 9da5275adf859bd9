"""What the report knows of one version."""

from dataclasses import dataclass

from bakery.registry.manifest import Manifest
from bakery.registry.results import Result
from bakery.registry.screenings import Screening
from bakery.registry.verdicts import Verdict
from bakery.report.outcomes import Outcomes
from bakery.report.scan_digest import ScanDigest


@dataclass(frozen=True)
class Version:
    """One image of the recipe, which may have been pruned."""

    name: str
    manifest: Manifest
    results: list[Result]
    verdicts: list[Verdict]  # oldest first
    outcomes: Outcomes | None  # None if the verdicts cannot be read
    channels: list[str]
    available: bool
    scan: ScanDigest | None = None
    screening: Screening | None = None

    def verdicts_on(self, result: Result) -> list[Verdict]:
        """The verdicts that gates gave on this result."""
        return [verdict for verdict in self.verdicts if verdict.result == result.id]
