"""The charts of a recipe's results, with the floors that its gates held them to."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bakery.core import units
from bakery.core.units import amount
from bakery.recipe.gate import DEFAULT_NAME
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict
from bakery.report import charts
from bakery.report.charts import Chart, Dot
from bakery.report.outcomes import name_of
from bakery.report.version import Version

_MOST_CURVES = 6
_DIGEST_SHOWN = 12


def charts_of(versions: Sequence[Version]) -> Iterator[Chart]:
    """Curves and a trend for each set of conditions. Of a version's results under them, the newest counts."""
    by_conditions: dict[str, dict[int, Result]] = defaultdict(dict)
    for position, version in enumerate(versions):
        for result in version.results:
            if result.value is not None:
                by_conditions[_conditions(result)][position] = result
    for conditions, by_position in by_conditions.items():
        unit = next(iter(by_position.values())).unit
        subtitle = " ".join([conditions, *_gate_names(versions, conditions)])
        newest = list(by_position)[-_MOST_CURVES:]
        curves = {versions[position].name: _curve(by_position[position]) for position in newest}
        if any(curves.values()):
            yield charts.line_chart("Bandwidth by message size", subtitle, unit, curves)
        trend = [_trend_dot(position, versions[position], result) for position, result in by_position.items()]
        floors = _floors(versions, conditions)
        yield charts.line_chart("Trend over versions", subtitle, unit, {"": trend}, floors, most_labels=4)


def _conditions(result: Result) -> str:
    """What a result was measured on and with, in words."""
    place = f"{result.suite} on {result.nodes} x {result.instance_type}"
    if result.local:
        place += " (local)"
    parts = [place]
    for name, value in result.settings.plain().items():
        if name == "command_sha256":
            parts.append(f"digest {str(value)[:_DIGEST_SHOWN]}")
        elif value:
            parts.append(f"{name} {value}")
    if result.transport:
        parts.append(result.transport)
    return ", ".join(parts)


def _judged(versions: Sequence[Version], conditions: str) -> Iterator[tuple[int, Verdict]]:
    """The verdicts on figures that were measured under these conditions, each with its version's position."""
    for position, version in enumerate(versions):
        for result in version.results:
            if result.value is not None and _conditions(result) == conditions:
                for verdict in version.verdicts_on(result):
                    yield position, verdict


def _gate_names(versions: Sequence[Version], conditions: str) -> list[str]:
    names = {name_of(verdict) for _, verdict in _judged(versions, conditions)}
    return [f"(gate {name})" for name in sorted(names - {DEFAULT_NAME})]


def _floors(versions: Sequence[Version], conditions: str) -> dict[str, dict[float, float | None]]:
    """For each gate, the floor that it had at each version that it judged."""
    floors: dict[str, dict[float, float | None]] = defaultdict(dict)
    for position, verdict in _judged(versions, conditions):
        if gate := verdict.given_by():
            name = "floor" if name_of(verdict) == DEFAULT_NAME else f"floor of {name_of(verdict)}"
            if verdict.overridden:
                name += " under --set"
            floors[name][position] = gate.floor
    return floors


def _curve(result: Result) -> list[Dot]:
    dots = []
    for point in result.points:
        if point.size:
            size = units.size_text(point.size)
            hint = f"{size}: {amount(point.bandwidth, result.unit)}"
            dots.append(Dot(math.log2(point.size), point.bandwidth, size, hint))
    return dots


def _trend_dot(position: int, version: Version, result: Result) -> Dot:
    assert result.value is not None
    hint = f"{version.name}: {amount(result.value, result.unit)}"
    statuses = {verdict.verdict for verdict in version.verdicts_on(result)}
    return Dot(
        position, result.value, version.name, hint, failed="failed" in statuses, untested=statuses == {"untested"}
    )
