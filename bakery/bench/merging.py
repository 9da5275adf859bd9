"""Making one figure of many: of a benchmark's repeats, and of an image's turns in a paired comparison."""

import shutil
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bakery.core.files import Json
from bakery.registry.results import Point, Result


def merged(results: Sequence[Result]) -> Result:
    """The first of these clean results, with the repeats of the others added. It keeps its id and log."""
    values = [value for result in results for value in result.values if value is not None]
    changes = {
        "when": results[-1].when,
        "value": statistics.median(values),
        "values": values,
        "points": median_points(point.plain() for result in results for point in result.points),
        "repeats": [repeat for result in results for repeat in result.repeats],
    }
    return results[0].model_copy(update=changes)


def gather_logs(whole: Result, turns: Sequence[Result]) -> None:
    """Add the raw output of the other turns to the log of a merged result, each under its image's name."""
    with Path(whole.log).open("a") as log:
        for turn in turns:
            if turn.log != whole.log:
                log.write(f"\n# bakery: a turn of {turn.image}\n")
                with Path(turn.log).open() as of_the_turn:
                    shutil.copyfileobj(of_the_turn, log)


def median_points(measured: Iterable[Json]) -> list[Point]:
    """One point for each size, with the median of each of its figures."""
    by_size: dict[int | None, list[Json]] = defaultdict(list)
    for point in measured:
        if point["bandwidth"] is not None:
            by_size[point["size"]].append(point)
    medians = []
    for size, points in by_size.items():
        figures = [name for name in points[0] if name != "size"]
        median = {name: statistics.median(point[name] or 0 for point in points) for name in figures}
        medians.append(Point.model_validate({"size": size, **median}))
    return medians
