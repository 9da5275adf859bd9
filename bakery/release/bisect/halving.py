"""Binary search along a line whose first item is good and whose last is bad, with trials that may not tell."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from bakery.registry.bisections import Outcome

T = TypeVar("T")


def narrow(line: Sequence[T], trial: Callable[[T], Outcome]) -> list[T]:
    """The part of the line from the last good item to the first bad one. Any item between those two was skipped."""
    good = 0
    bad = len(line) - 1
    skipped: set[int] = set()
    while (position := _next_position(good, bad, skipped)) is not None:
        outcome = trial(line[position])
        if outcome == "good":
            good = position
        elif outcome == "bad":
            bad = position
        else:
            skipped.add(position)
    return list(line[good : bad + 1])


def _next_position(good: int, bad: int, skipped: set[int]) -> int | None:
    """The middle of the widest untried gap. The neighbours of a skipped item are likely to be skipped too."""
    tried = sorted({good, bad} | {position for position in skipped if good < position < bad})
    start, end = max(pairwise(tried), key=lambda gap: gap[1] - gap[0])
    if end - start == 1:
        return None
    return (start + end) // 2


def trials_for(suspects: int) -> int:
    """The most trials that it takes to find one among so many, if none is skipped."""
    return math.ceil(math.log2(suspects))
