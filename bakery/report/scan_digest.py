"""What the page shows of a scan. A kernel can give 30,000 findings, too many to keep for each version."""

from dataclasses import dataclass

from bakery.registry import scans
from bakery.registry.scans import FindingGroup, Scan

_MOST_ROWS = 100


@dataclass(frozen=True)
class ScanDigest:
    """A scan's counts and limits, and its first findings."""

    when: str
    database_built: str
    tally: str
    unscanned: str
    warnings: list[str]
    rows: list[FindingGroup]  # those with a fix first
    rows_in_all: int

    @classmethod
    def of(cls, scan: Scan) -> "ScanDigest":
        without_a_fix = [finding for finding in scan.findings if not finding.fixed_in]
        rows = [*scans.grouped(scan.fixable), *scans.grouped(without_a_fix)]
        return cls(
            when=scan.when,
            database_built=scan.database_built,
            tally=scans.tally(scan.findings),
            unscanned=scans.unscanned_in_words(scan.unscanned),
            warnings=scan.warnings,
            rows=rows[:_MOST_ROWS],
            rows_in_all=len(rows),
        )
