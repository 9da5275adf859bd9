"""Instants and durations as text."""

import re
from datetime import UTC, datetime, timedelta

from bakery.core.errors import BadInput

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,7}(?:\.\d+)?)\s*([wdhms])\s*"


def now() -> datetime:
    return datetime.now(UTC)


def iso(moment: datetime | None = None) -> str:
    return (moment or now()).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_duration(text: str) -> timedelta:
    """`90s`, `4h`, `1h30m`, `30d`. A bare number is refused: its unit would be a guess."""
    if re.fullmatch(f"(?:{_PART})+", words := text.strip().lower()):
        seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, words))
        if 0 < seconds <= 3650 * _UNITS["d"]:
            return timedelta(seconds=seconds)
    raise BadInput(f"'{text}' is not a duration.", "Write a number and a unit, such as 90m, 4h or 30d.")


def human(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
