"""Message sizes as nccl-tests writes them, rates as tc does, and money."""

import re

_BINARY = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SIZE = r"(?i)([1-9][0-9]{0,11}) ?([KMG]?)(?:i?B)?"
_RATE = r"(?i)([0-9]{1,12}(?:\.[0-9]+)?)([kmgt]?)(bit|bps)"


def size_bytes(text: str) -> int:
    if not (found := re.fullmatch(_SIZE, text)):
        raise ValueError(f"'{text}' is not a size, such as 64K or 1G.")
    return int(found[1]) * _BINARY[found[2].upper()]


def size_text(count: int) -> str:
    unit = next(unit for unit in reversed(_BINARY) if not unit or (count and count % _BINARY[unit] == 0))
    return f"{count // _BINARY[unit]}{unit}"


def rate_bits(text: str) -> int:
    """As in tc, `bps` is bytes a second."""
    found = re.fullmatch(_RATE, text)
    if not found or not (
        bits := round(float(found[1]) * _DECIMAL[found[2].lower()] * (8 if found[3].lower() == "bps" else 1))
    ):
        raise ValueError(f"'{text}' is not a rate, such as 200mbit or 10gbit.")
    return bits


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.2f}"
