"""Bandwidth against message size, in the terminal."""

from bakery.core import units
from bakery.core.files import Json
from bakery.registry.results import Result

_WIDTH = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def draw(points: list[Json], unit: str) -> str:
    """A bar chart with one line for each point."""
    highest = max((point["bandwidth"] or 0 for point in points), default=0)
    lines = []
    for point in points:
        size = "" if point["size"] is None else units.size_text(point["size"])
        bandwidth = point["bandwidth"] or 0
        bar = _bar(bandwidth / highest if highest else 0)
        line = f"{size:>10} │{bar:{_WIDTH + 1}}{bandwidth:9.3f} {unit}"
        if point.get("latency_us") is not None:
            line += f"{point['latency_us']:12.1f} us"
        lines.append(line)
    return "\n".join(lines)


def _bar(fraction: float) -> str:
    whole, eighths = divmod(round(fraction * _WIDTH * 8), 8)
    return "█" * whole + _EIGHTHS[eighths]


def of_result(result: Result) -> str:
    """A benchmark's chart, if it has points, and a line that says what ran where and what it measured."""
    where = f"{result.nodes} nodes {result.instance_type}".rstrip()
    if result.local:
        where += " on the local cloud"
    if result.transport:
        where += f" over {result.transport}"
    if result.value is None:
        figure = "failed" if result.problems else "no figure"
    else:
        figure = f"{units.amount(result.value, result.unit)}, the median of {len(result.values)}"
    summary = f"{result.suite}, {where}: {figure}. Cost: {units.dollars(result.cost)}"
    if not result.points:
        return summary
    return f"{draw([point.plain() for point in result.points], result.unit)}\n{summary}"
