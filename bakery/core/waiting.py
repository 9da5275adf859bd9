"""Polling until something is so."""

import time
from collections.abc import Callable
from typing import TypeVar

from bakery.core import interrupts, times
from bakery.core.errors import BakeryError

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str, timeout: float, longest_pause: float = 5) -> T:
    """Poll until `probe` gives something true: often at first, then more gently."""
    started = time.monotonic()
    while not (result := probe()):
        interrupts.check_cancelled()
        waited = time.monotonic() - started
        if waited > timeout:
            raise BakeryError(f"Gave up after {times.human(timeout)} waiting for {what}.", "Try again.")
        time.sleep(min(longest_pause, 0.05 + waited / 10))
    return result
