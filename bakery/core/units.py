"""Message sizes as nccl-tests writes them, rates as tc does, figures and money."""

import re

_BINARY = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BITS = {"bit": 1, "bps": 8}
_LEAST_IN_FULL = 1000
_MOST_IN_FULL = 10**12
_SIZE = r"(?i)([1-9][0-9]{0,11}) ?([KMG]?)(?:i?B)?"
_RATE = r"(?i)([0-9]{1,12}(?:\.[0-9]+)?)([kmgt]?)(bit|bps)"


def size_bytes(text: str) -> int:
    """The bytes in a size such as 64K or 1G, whose units are powers of 1024."""
    found = re.fullmatch(_SIZE, text)
    if not found:
        raise ValueError(f"'{text}' is not a size, such as 64K or 1G.")
    count, unit = found.groups()
    return int(count) * _BINARY[unit.upper()]


def size_text(count: int) -> str:
    """A count of bytes in the largest unit that divides it."""
    for unit in ("G", "M", "K"):
        if count and count % _BINARY[unit] == 0:
            return f"{count // _BINARY[unit]}{unit}"
    return str(count)


def rate_bits(text: str) -> int:
    """The bits a second in a rate such as 200mbit. As in tc, `bps` means bytes a second."""
    if found := re.fullmatch(_RATE, text):
        count, prefix, unit = found.groups()
        bits = round(float(count) * _DECIMAL[prefix.lower()] * _BITS[unit.lower()])
        if bits > 0:
            return bits
    raise ValueError(f"'{text}' is not a rate, such as 200mbit or 10gbit.")


def dollars(amount: float | None) -> str:
    """An amount of US dollars as text, or `unknown` for None."""
    return "unknown" if amount is None else f"${amount:,.2f}"


def amount(value: float, unit: str | None = None) -> str:
    """A figure with its unit, if it has one. A job's tokens a second are written out, and not as 1.2e+04."""
    number = f"{value:,.0f}" if _LEAST_IN_FULL <= value < _MOST_IN_FULL else f"{value:.4g}"
    return f"{number} {unit}" if unit else number
