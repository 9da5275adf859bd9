"""The geometry of the report's charts. The template draws it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bakery.core.units import amount

WIDTH = 520
HEIGHT = 280
# The edges of the plot, inside the labels.
LEFT = 64
RIGHT = 478
TOP = 16
BOTTOM = 246
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#b8a800")
_MOST_INTERVALS = 5
# Floors are told apart by their dashes, since colours are for the lines.
_DASHES = ("7 4", "2 3", "12 3 2 3", "14 6")
# An axis spans at least and at most this much, since its arithmetic fails near the ends of a float's range.
_LEAST_SPAN = 1e-100
_MOST_SPAN = 1e100


@dataclass(frozen=True)
class Dot:
    """A point of a line: in the data's units when it is given, and in pixels in a finished chart."""

    x: float
    y: float
    label: str  # on the x axis
    hint: str  # under the pointer
    failed: bool = False
    untested: bool = False


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    dots: list[Dot]


@dataclass(frozen=True)
class Level:
    """A stretch over which a floor stays the same, in pixels."""

    start: float
    end: float
    y: float
    value: float


@dataclass(frozen=True)
class Floor:
    name: str
    dashes: str
    levels: list[Level]


@dataclass(frozen=True)
class Chart:
    """A chart that is ready to draw. A tick is a position in pixels and its label."""

    title: str
    subtitle: str
    unit: str
    lines: list[Line]
    floors: list[Floor]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line_chart(
    title: str,
    subtitle: str,
    unit: str,
    series: Mapping[str, Sequence[Dot]],
    floors: Mapping[str, Mapping[float, float | None]] | None = None,
    most_labels: int = 8,
) -> Chart:
    """A chart with a line for each named series. The y axis starts at zero, so that a small change looks small.

    Each named floor gives its value, or None, at the x of some dots.
    """
    stretches = {name: _stretches(values) for name, values in (floors or {}).items()}
    dots = [dot for line in series.values() for dot in line]
    heights = [dot.y for dot in dots] + [value for floor in stretches.values() for _, _, value in floor]
    highest = min(max(max(heights) or 1, _LEAST_SPAN), _MOST_SPAN)
    step = _round_step(highest)
    intervals = math.ceil(highest / step)
    first = min(dot.x for dot in dots)
    last = max(dot.x for dot in dots)

    def across(x: float) -> float:
        share = (x - first) / (last - first) if last > first else 0.5
        return round(LEFT + (RIGHT - LEFT) * share, 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * min(y / (intervals * step), 1), 1)

    def level(start: float, end: float, value: float) -> Level:
        return Level(LEFT if start < first else across(start), RIGHT if end > last else across(end), up(value), value)

    lines = []
    for index, (name, line) in enumerate(series.items()):
        lines.append(Line(name, colour(index), [replace(dot, x=across(dot.x), y=up(dot.y)) for dot in line]))
    drawn: list[Floor] = []
    for name, floor in stretches.items():
        if floor:
            drawn.append(Floor(name, _DASHES[len(drawn) % len(_DASHES)], [level(*stretch) for stretch in floor]))
    # From the right, so that the newest version or the largest size always has its label.
    labels = sorted({dot.x: dot.label for dot in dots}.items(), reverse=True)
    x_ticks = _spaced([(across(x), label) for x, label in labels], (RIGHT - LEFT) / most_labels)
    y_ticks = [(up(number * step), amount(number * step)) for number in range(intervals + 1)]
    return Chart(title, subtitle, unit, lines, drawn, x_ticks, y_ticks)


def _spaced(ticks: Sequence[tuple[float, str]], room: float) -> list[tuple[float, str]]:
    """The ticks that are at least `room` pixels from the one before, so that no labels overlap."""
    kept = list(ticks[:1])
    for x, label in ticks[1:]:
        if abs(x - kept[-1][0]) >= room:
            kept.append((x, label))
    return kept


def _stretches(values: Mapping[float, float | None]) -> list[tuple[float, float, float]]:
    """The start, end and value of each run of equal floors. A run reaches half way to the neighbouring versions."""
    found = []
    for value, run in groupby(sorted(values), key=values.__getitem__):
        positions = list(run)
        if value is not None:
            found.append((positions[0] - 0.5, positions[-1] + 0.5, value))
    return found


def _round_step(highest: float) -> float:
    """The smallest round step, such as 0.2 or 50, that reaches `highest` in at most five intervals."""
    power = 10.0 ** math.floor(math.log10(highest / _MOST_INTERVALS))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * _MOST_INTERVALS >= highest)
