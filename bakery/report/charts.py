"""The geometry of the report's charts. The template draws it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 520, 280
LEFT, RIGHT, TOP, BOTTOM = 52, 478, 16, 246
# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#b8a800")


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str  # on the axis
    hint: str
    bad: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    series: list[tuple[str, str, list[tuple[float, float, Point]]]]  # name, colour, and placed points
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def _step(most: float) -> float:
    """A round step that gives at most five intervals."""
    power = 10.0 ** math.floor(math.log10(most / 5))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= most)


def line_chart(title: str, unit: str, series: dict[str, Sequence[Point]], most_labels: int = 8) -> Chart:
    """The y axis starts at zero, so that a small change looks small."""
    points = [point for line in series.values() for point in line]
    most = max(point.y for point in points) or 1
    step = _step(most)
    steps = math.ceil(most / step)
    low, high = min(point.x for point in points), max(point.x for point in points)

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * ((x - low) / (high - low) if high > low else 0.5), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y / (steps * step), 1)

    labels = sorted({point.x: point.label for point in points}.items(), reverse=True)
    placed = [
        (name, COLOURS[index % len(COLOURS)], [(across(point.x), up(point.y), point) for point in line])
        for index, (name, line) in enumerate(series.items())
    ]
    x_ticks = [(across(x), label) for x, label in labels[:: math.ceil(len(labels) / most_labels)]]
    return Chart(title, unit, placed, x_ticks, [(up(n * step), f"{n * step:.4g}") for n in range(steps + 1)])
