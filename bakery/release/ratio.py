"""An image's figure as a fraction of `stable`'s, with its interval, and what that interval shows."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from bakery.registry.results import Result
from bakery.registry.verdicts import Comparison, Pair
from bakery.release.baselines import Baseline

LEAST_PAIRS = 3

# Student's t at 97.5% and at 99.9%, by the number of pairs. The first gives the interval's lower end, which passes
# an image. The second gives its upper end, which fails one: that bars the image for good, so it takes more evidence.
_T_BY_PAIRS = {
    3: (4.303, 22.327),
    4: (3.182, 10.215),
    5: (2.776, 7.173),
    6: (2.571, 5.893),
    7: (2.447, 5.208),
    8: (2.365, 4.785),
    9: (2.306, 4.501),
    10: (2.262, 4.297),
    11: (2.228, 4.144),
    12: (2.201, 4.025),
    13: (2.179, 3.930),
    14: (2.160, 3.852),
    15: (2.145, 3.787),
    16: (2.131, 3.733),
    17: (2.120, 3.686),
    18: (2.110, 3.646),
    19: (2.101, 3.610),
    20: (2.093, 3.579),
}
# Rounding keeps a ratio that is exactly at the margin on the side of a pass.
_DIGITS = 6

Outcome = Literal["within the margin", "regression", "unclear"]


def of_pairs(pairs: Sequence[Pair], against: str) -> Comparison:
    """The geometric mean of the pairs' ratios, with its confidence interval.

    A pair counts once however many repeats it has, since repeats in a row share whatever disturbs them.
    """
    logarithms = [math.log(pair.candidate / pair.stable) for pair in pairs]
    mean = statistics.fmean(logarithms)
    standard_error = statistics.stdev(logarithms) / math.sqrt(len(pairs))
    t_below, t_above = _T_BY_PAIRS[min(len(pairs), max(_T_BY_PAIRS))]
    return Comparison(
        kind="paired",
        ratio=round(math.exp(mean), _DIGITS),
        low=round(math.exp(mean - t_below * standard_error), _DIGITS),
        high=round(math.exp(mean + t_above * standard_error), _DIGITS),
        against=against,
        stable_value=statistics.median(pair.stable for pair in pairs),
        pairs=list(pairs),
    )


def of_stored(result: Result, value: float, stable: Baseline) -> Comparison:
    """The ratio to an earlier figure. How the two clusters differ is unknown, so its ends are only the repeats'."""
    repeats = [value, *(repeat for repeat in result.values if repeat is not None)]
    return Comparison(
        kind="stored",
        ratio=round(value / stable.value, _DIGITS),
        low=round(min(repeats) / stable.value, _DIGITS),
        high=round(max(repeats) / stable.value, _DIGITS),
        against=stable.version,
        stable_value=stable.value,
    )


def outcome(comparison: Comparison, max_regression: float) -> Outcome:
    """On which side of the margin a comparison lies."""
    least = round(1 - max_regression, _DIGITS)
    if comparison.kind == "stored":
        return "within the margin" if comparison.ratio >= least else "regression"
    if comparison.low >= least:
        return "within the margin"
    if comparison.high < least:
        return "regression"
    return "unclear"
