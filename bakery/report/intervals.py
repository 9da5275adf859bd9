"""The geometry of a ratio's interval beside its gate's margin. The template draws it as SVG."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from bakery.registry.verdicts import Comparison

WIDTH = 220
# Room for the arrow of an end that lies off the scale.
_EDGE = 8
_LEAST_REACH = 0.1
# An interval of few pairs can be very wide, and must not squeeze the others into a dot.
_MOST_REACH = 0.3


@dataclass(frozen=True)
class Interval:
    """Positions in pixels. An end that is cut lies beyond the scale."""

    ratio: float
    low: float
    high: float
    low_is_cut: bool
    high_is_cut: bool
    equal: float  # where the image is as fast as `stable`
    margin: float | None  # None if the gate's options cannot be read


@dataclass(frozen=True)
class Scale:
    """The ratios at both ends of the drawings of one gate, which share them so that they can be compared."""

    least: float
    most: float

    @classmethod
    def covering(cls, comparisons: Iterable[Comparison], margins: Iterable[float]) -> Self:
        """A scale that shows each margin, and each interval that is not far out."""
        ends = [end for comparison in comparisons for end in (comparison.low, comparison.high)]
        below = min(1 - min(ends, default=1), _MOST_REACH)
        above = min(max(ends, default=1) - 1, _MOST_REACH)
        beyond_margins = 1.6 * max(margins, default=0)
        below = max(below, beyond_margins, _LEAST_REACH)
        return cls(1 - below, 1 + max(above, below / 3))

    def place(self, comparison: Comparison, margin: float | None) -> Interval:
        return Interval(
            ratio=self._across(comparison.ratio),
            low=self._across(comparison.low),
            high=self._across(comparison.high),
            low_is_cut=round(comparison.low - self.least, 6) < 0,
            high_is_cut=round(comparison.high - self.most, 6) > 0,
            equal=self._across(1),
            margin=None if margin is None else self._across(1 - margin),
        )

    def _across(self, ratio: float) -> float:
        share = (ratio - self.least) / (self.most - self.least)
        return round(_EDGE + (WIDTH - 2 * _EDGE) * min(max(share, 0), 1), 1)
