"""Instants and durations as text."""

import re
from datetime import UTC, datetime, timedelta

from bakery.core.errors import BadInput

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST_SECONDS = 3650 * _UNITS["d"]
_PART = r"(\d{1,7}(?:\.\d+)?)\s*([wdhms])\s*"


def now() -> datetime:
    return datetime.now(UTC)


def iso(moment: datetime | None = None) -> str:
    """An instant, by default the present one, in UTC and to the second: 2026-01-31T12:00:00Z."""
    return (moment or now()).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_instant(text: str) -> datetime:
    """The instant in ISO 8601 text, which is in UTC unless it names a zone."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_duration(text: str) -> timedelta:
    """The duration in text such as `90s`, `1h30m` or `30d`. A bare number is refused: its unit would be a guess."""
    words = text.strip().lower()
    if re.fullmatch(f"(?:{_PART})+", words):
        seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, words))
        if 0 < seconds <= _LONGEST_SECONDS:
            return timedelta(seconds=seconds)
    raise BadInput(f"'{text}' is not a duration.", "Write a number and a unit, such as 90m, 4h or 30d.")


def human(seconds: float) -> str:
    """A duration in its two largest units, such as 3m05s."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    if minutes:
        return f"{minutes}m{rest:02}s"
    return f"{rest}s"
