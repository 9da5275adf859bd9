"""What the report shows of one recipe."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

from bakery.core import units
from bakery.core.errors import BakeryError
from bakery.registry import images, ledger, manifest_diff, results, verdicts
from bakery.registry.diff import Diff
from bakery.registry.ledger import ChannelMove, Ledger
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict
from bakery.report import charts
from bakery.report.charts import Chart, Dot

T = TypeVar("T")

_MOST_CURVES = 6


@dataclass(frozen=True)
class Version:
    """One image of the recipe, which may have been pruned."""

    name: str
    manifest: Manifest
    results: list[Result]
    verdicts: list[Verdict] | None  # None if they cannot be read
    channels: list[str]
    available: bool

    @property
    def verdict(self) -> Verdict | None:
        """The verdict that counts, or the newest if all are `untested`."""
        if not self.verdicts:
            return None
        return verdicts.standing(self.verdicts) or self.verdicts[-1]

    def failed_with(self, result: Result) -> bool:
        """Whether a gate failed the image on this result."""
        return any(verdict.failed and verdict.result == result.id for verdict in self.verdicts or ())


@dataclass(frozen=True)
class Section:
    """One recipe's part of the page. Versions, moves and diffs are listed newest first."""

    name: str
    versions: list[Version]
    moves: list[ChannelMove]
    diffs: list[Diff]
    charts: list[Chart]
    role_colours: dict[str, str]
    longest_bake: float  # the seconds of roles that fill a whole bar
    unreadable: list[str]  # for each document that is left out, the cause and the remedy


def read(record: Record, recipe: str, available: Collection[str], last: int) -> Section:
    """The section with the recipe's `last` versions and its channels' targets. Pruned versions keep their record.

    A document that cannot be read is left out and named, so that it does not hide the others.
    """
    unreadable = []

    def if_readable(read_document: Callable[[], T]) -> T | None:
        try:
            return read_document()
        except BakeryError as error:
            unreadable.append(" ".join(str(error).splitlines()))
            return None

    keys = record.keys(f"images/{recipe}/")
    manifests = [re.fullmatch(rf"images/[^/]+/({images.VERSION})/manifest\.json", key) for key in keys]
    recorded = sorted((found[1] for found in manifests if found), key=images.order)
    current = if_readable(partial(ledger.read, record, recipe)) or Ledger.empty()
    targets = {channel: move.version for channel, move in current.targets().items()}
    shown = [name for name in recorded if name in recorded[-last:] or name in targets.values()]

    def read_version(name: str) -> Version | None:
        manifest = if_readable(partial(record.manifest, recipe, name))
        if manifest is None:
            return None
        measured = [if_readable(partial(results.at, record, key)) for key in results.keys_among(keys, recipe, name)]
        return Version(
            name=name,
            manifest=manifest,
            results=[result for result in measured if result],
            verdicts=if_readable(partial(verdicts.read, record, recipe, name)),
            channels=sorted(channel for channel, version in targets.items() if version == name),
            available=name in available,
        )

    with ThreadPoolExecutor(8) as pool:
        versions = [version for version in pool.map(read_version, shown) if version]
    role_seconds = [version.manifest.timings.roles for version in versions]
    roles = dict.fromkeys(role for seconds in role_seconds for role in seconds)
    diffs = [manifest_diff.compare(old.manifest, new.manifest) for old, new in pairwise(versions)]
    return Section(
        name=recipe,
        versions=versions[::-1],
        moves=current.history()[::-1][:last],
        diffs=diffs[::-1],
        charts=list(_charts(versions)),
        role_colours={role: charts.colour(index) for index, role in enumerate(roles)},
        longest_bake=max((sum(seconds.values()) for seconds in role_seconds), default=0) or 1,
        unreadable=sorted(unreadable),
    )


def _charts(versions: Sequence[Version]) -> Iterator[Chart]:
    """Curves and a trend for each set of conditions. Of a version's results under them, the newest counts."""
    by_conditions: dict[str, dict[int, Result]] = defaultdict(dict)
    for position, version in enumerate(versions):
        for result in version.results:
            if result.value is not None:
                by_conditions[_conditions(result)][position] = result
    for conditions, by_position in by_conditions.items():
        unit = next(iter(by_position.values())).unit
        newest = list(by_position)[-_MOST_CURVES:]
        curves = {versions[position].name: _curve(by_position[position]) for position in newest}
        if any(curves.values()):
            yield charts.line_chart("Bandwidth by message size", conditions, unit, curves)
        trend = [_trend_dot(position, versions[position], result) for position, result in by_position.items()]
        yield charts.line_chart("Trend over versions", conditions, unit, {"": trend}, most_labels=4)


def _conditions(result: Result) -> str:
    """What a result was measured on and with, in words."""
    place = f"{result.suite} on {result.nodes} x {result.instance_type}"
    if result.local:
        place += " (local)"
    parts = [place]
    parts += [f"{name} {value}" for name, value in result.settings.plain().items() if value]
    if result.transport:
        parts.append(result.transport)
    return ", ".join(parts)


def _curve(result: Result) -> list[Dot]:
    dots = []
    for point in result.points:
        if point.size:
            size = units.size_text(point.size)
            hint = f"{size}: {point.bandwidth:.4g} {result.unit}"
            dots.append(Dot(math.log2(point.size), point.bandwidth, size, hint))
    return dots


def _trend_dot(position: int, version: Version, result: Result) -> Dot:
    assert result.value is not None
    hint = f"{version.name}: {result.value:.4g} {result.unit}"
    return Dot(position, result.value, version.name, hint, failed=version.failed_with(result))
