"""The geometry of the report's charts. The template draws it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

WIDTH = 520
HEIGHT = 280
# The edges of the plot, inside the labels.
LEFT = 52
RIGHT = 478
TOP = 16
BOTTOM = 246
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#b8a800")
_MOST_INTERVALS = 5


@dataclass(frozen=True)
class Dot:
    """A point of a line: in the data's units when it is given, and in pixels in a finished chart."""

    x: float
    y: float
    label: str  # on the x axis
    hint: str  # under the pointer
    failed: bool = False


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    dots: list[Dot]


@dataclass(frozen=True)
class Chart:
    """A chart that is ready to draw. A tick is a position in pixels and its label."""

    title: str
    subtitle: str
    unit: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line_chart(
    title: str, subtitle: str, unit: str, series: Mapping[str, Sequence[Dot]], most_labels: int = 8
) -> Chart:
    """A chart with a line for each named series. The y axis starts at zero, so that a small change looks small."""
    dots = [dot for line in series.values() for dot in line]
    highest = max(dot.y for dot in dots) or 1
    step = _round_step(highest)
    intervals = math.ceil(highest / step)
    first = min(dot.x for dot in dots)
    last = max(dot.x for dot in dots)

    def across(x: float) -> float:
        share = (x - first) / (last - first) if last > first else 0.5
        return round(LEFT + (RIGHT - LEFT) * share, 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y / (intervals * step), 1)

    lines = []
    for index, (name, line) in enumerate(series.items()):
        lines.append(Line(name, colour(index), [replace(dot, x=across(dot.x), y=up(dot.y)) for dot in line]))
    # From the right, so that the newest version or the largest size always has its label.
    labels = sorted({dot.x: dot.label for dot in dots}.items(), reverse=True)
    stride = math.ceil(len(labels) / most_labels)
    x_ticks = [(across(x), label) for x, label in labels[::stride]]
    y_ticks = [(up(number * step), f"{number * step:.4g}") for number in range(intervals + 1)]
    return Chart(title, subtitle, unit, lines, x_ticks, y_ticks)


def _round_step(highest: float) -> float:
    """The smallest round step, such as 0.2 or 50, that reaches `highest` in at most five intervals."""
    power = 10.0 ** math.floor(math.log10(highest / _MOST_INTERVALS))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * _MOST_INTERVALS >= highest)
