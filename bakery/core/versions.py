"""Comparing versions that may be unknown. No comparison with an unknown version holds."""

import re


def numbers(version: str) -> tuple[int, ...]:
    """Padded, so that 12.8 and 12.8.0 compare as equal."""
    return (*map(int, re.findall(r"\d+", version)), 0, 0, 0)[:3]


def before(version: str | None, limit: str | None) -> bool:
    return version is not None and limit is not None and numbers(version) < numbers(limit)


def at_least(version: str | None, limit: str | None) -> bool:
    return version is not None and limit is not None and numbers(version) >= numbers(limit)


def after_series(version: str | None, series: str | None) -> bool:
    """2.29.7 is after the series 2.28, but not after 2.29."""
    if version is None or series is None:
        return False
    length = series.count(".") + 1
    return numbers(version)[:length] > numbers(series)[:length]


def look_up(table: dict[str, str], version: str | None) -> str | None:
    """The value of the newest key that `version` has reached."""
    reached = [key for key in table if at_least(version, key)]
    return table[max(reached, key=numbers)] if reached else None
