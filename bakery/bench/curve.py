"""Bandwidth against message size, in the terminal."""

from bakery.core import units
from bakery.core.files import Json

_WIDTH = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def draw(points: list[Json], unit: str) -> str:
    most = max((point["bandwidth"] or 0 for point in points), default=0) or 1
    lines = []
    for point in points:
        whole, part = divmod(round((point["bandwidth"] or 0) / most * _WIDTH * 8), 8)
        size = "" if point["size"] is None else units.size_text(point["size"])
        latency = f"{point['latency_us']:12.1f} us" if point.get("latency_us") is not None else ""
        lines.append(
            f"{size:>10} │{'█' * whole + _EIGHTHS[part]:{_WIDTH + 1}}{point['bandwidth'] or 0:9.3f} {unit}{latency}"
        )
    return "\n".join(lines)


def of_result(result: Json) -> str:
    where = f"{result['nodes']} nodes {result['instance_type']}".rstrip() + " on the local cloud" * result["local"]
    over = f" over {result['transport']}" if result["transport"] else ""
    figure = (
        f"{result['value']:.4g} {result['unit']}, the median of {len(result['values'])}"
        if result["value"] is not None
        else "failed"
    )
    return "\n".join(
        filter(
            None,
            [
                draw(result["points"], result["unit"]),
                f"{result['suite']}, {where}{over}: {figure}. Cost: {units.dollars(result['cost'])}",
            ],
        )
    )
