"""What the report shows of one recipe."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import TypeVar

from bakery.core.errors import BakeryError
from bakery.recipe.model import Recipe
from bakery.registry import bisections, gates, images, ledger, manifest_diff, results, scans, screenings, verdicts
from bakery.registry.bisections import Bisection
from bakery.registry.diff import Diff
from bakery.registry.images import Image
from bakery.registry.ledger import ChannelMove, Ledger
from bakery.registry.record import Record
from bakery.registry.verdicts import Verdict
from bakery.report import benchmarks, charts, gate_tables, outcomes
from bakery.report.charts import Chart
from bakery.report.gate_tables import GateTable, Trouble
from bakery.report.outcomes import Outcomes
from bakery.report.scan_digest import ScanDigest
from bakery.report.version import Version

T = TypeVar("T")


@dataclass(frozen=True)
class Section:
    """One recipe's part of the page. Versions, bisections, moves and diffs are listed newest first."""

    name: str
    versions: list[Version]
    gates: list[GateTable]
    troubles: list[Trouble]
    bisections: list[Bisection]
    moves: list[ChannelMove]
    diffs: list[Diff]
    charts: list[Chart]
    role_colours: dict[str, str]
    longest_bake: float  # the seconds of roles that fill a whole bar
    unreadable: list[str]  # for each document that is left out, the cause and the remedy


def read(record: Record, recipe: str, available: Mapping[str, Image], last: int) -> Section:
    """The section with the recipe's `last` versions and its channels' targets. Pruned versions keep their record.

    A document that cannot be read is left out and named, so that it does not hide the others.
    """
    keys = record.keys(f"images/{recipe}/")
    reader = _Reader(record, recipe, keys, available)
    manifests = [re.fullmatch(rf"images/[^/]+/({images.VERSION})/manifest\.json", key) for key in keys]
    recorded = sorted((found[1] for found in manifests if found), key=images.order)
    current = reader.if_readable(partial(ledger.read, record, recipe)) or Ledger.empty()
    targets = {channel: move.version for channel, move in current.targets().items()}
    shown = [name for name in recorded if name in recorded[-last:] or name in targets.values()]
    at_hand = reader.if_readable(partial(gates.recipe_at_hand, recipe))

    with ThreadPoolExecutor(8) as pool:
        found = pool.map(partial(reader.version, targets=targets, at_hand=at_hand), shown)
        versions = [version for version in found if version]
    role_seconds = [version.manifest.timings.roles for version in versions]
    roles = dict.fromkeys(role for seconds in role_seconds for role in seconds)
    diffs = [manifest_diff.compare(old.manifest, new.manifest) for old, new in pairwise(versions)]
    searches = reader.bisections(recorded, shown)
    return Section(
        name=recipe,
        versions=versions[::-1],
        gates=gate_tables.tables(versions[::-1]),
        troubles=gate_tables.troubles(versions[::-1]),
        bisections=searches,
        moves=current.history()[::-1][:last],
        diffs=diffs[::-1],
        charts=list(benchmarks.charts_of(versions)),
        role_colours={role: charts.colour(index) for index, role in enumerate(roles)},
        longest_bake=max((sum(seconds.values()) for seconds in role_seconds), default=0) or 1,
        unreadable=sorted(reader.unreadable),
    )


@dataclass
class _Reader:
    """Reads a recipe's documents, and notes those that it cannot."""

    record: Record
    recipe: str
    keys: Collection[str]
    available: Mapping[str, Image]
    unreadable: set[str] = field(default_factory=set)

    def if_readable(self, read_document: Callable[[], T]) -> T | None:
        try:
            return read_document()
        except BakeryError as error:
            self.unreadable.add(" ".join(str(error).splitlines()))
            return None

    def version(self, name: str, targets: Mapping[str, str], at_hand: Recipe | None) -> Version | None:
        manifest = self.if_readable(partial(self.record.manifest, self.recipe, name))
        if manifest is None:
            return None
        given = self.if_readable(partial(verdicts.read, self.record, self.recipe, name))
        return Version(
            name=name,
            manifest=manifest,
            results=self._readable(results.at, results.keys_among(self.keys, self.recipe, name)),
            verdicts=given or [],
            outcomes=None if given is None else self._outcomes(name, given, at_hand),
            channels=sorted(channel for channel, version in targets.items() if version == name),
            available=name in self.available,
            scan=self._scan(name),
            screening=self.if_readable(partial(screenings.read, self.record, self.recipe, name, self.keys)),
        )

    def _scan(self, version: str) -> ScanDigest | None:
        scan = self.if_readable(partial(scans.read, self.record, self.recipe, version, self.keys))
        return ScanDigest.of(scan) if scan else None

    def bisections(self, recorded: Iterable[str], shown: Collection[str]) -> list[Bisection]:
        """Those that began or ended at a version that is shown. The first bad version may be an older one."""
        keys = [key for name in recorded for key in bisections.keys_among(self.keys, self.recipe, name)]
        found = [each for each in self._readable(bisections.at, keys) if each.bad in shown or each.kept_with in shown]
        return sorted(found, key=lambda bisection: bisection.when, reverse=True)

    def _readable(self, read_at: Callable[[Record, str], T | None], keys: Iterable[str]) -> list[T]:
        documents = [self.if_readable(partial(read_at, self.record, key)) for key in keys]
        return [document for document in documents if document]

    def _outcomes(self, name: str, given: list[Verdict], at_hand: Recipe | None) -> Outcomes:
        candidate = None
        if given and name in self.available:
            candidate = self.if_readable(partial(gates.candidate, self.record, self.available[name], at_hand))
        return outcomes.by_policy(candidate) if candidate else outcomes.by_verdicts(given)
