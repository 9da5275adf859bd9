"""Comparing versions that may be unknown. No comparison with an unknown version holds."""

import re

from packaging.version import Version


def release(version: str) -> Version:
    """The numbers with which a version starts, as a value in which 12.8 equals 12.8.0.

    What follows them is a vendor's own, as in 2.9.0+cu130, 2.9.* and 1.22.0amzn4.0, and does not count.
    """
    found = re.search(r"[0-9]+(\.[0-9]+)*", version)
    return Version(found[0] if found else "0")


def numbers(version: str) -> tuple[int, int, int]:
    """The major, minor and patch number. One that is missing is 0."""
    parsed = release(version)
    return parsed.major, parsed.minor, parsed.micro


def before(version: str | None, limit: str | None) -> bool:
    return version is not None and limit is not None and release(version) < release(limit)


def at_least(version: str | None, limit: str | None) -> bool:
    return version is not None and limit is not None and release(version) >= release(limit)


def after_series(version: str | None, series: str | None) -> bool:
    """Whether the version is newer than all of a series: 2.29.7 is after 2.28, but not after 2.29."""
    if version is None or series is None:
        return False
    length = series.count(".") + 1
    return numbers(version)[:length] > numbers(series)[:length]


def look_up(table: dict[str, str], version: str | None) -> str | None:
    """The value of the newest key that `version` has reached."""
    reached = [key for key in table if at_least(version, key)]
    return table[max(reached, key=release)] if reached else None
