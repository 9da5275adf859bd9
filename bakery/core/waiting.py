"""Polling until something is so."""

import time
from collections.abc import Callable
from typing import TypeVar

from bakery.core import interrupts, times
from bakery.core.errors import BakeryError

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str, timeout: float, longest_pause: float = 5) -> T:
    """The first true value that `probe` gives. It is asked often at first, and then more gently."""
    started = time.monotonic()
    while True:
        result = probe()
        if result:
            return result
        interrupts.check_cancelled()
        waited = time.monotonic() - started
        if waited > timeout:
            raise BakeryError(f"Gave up after {times.human(timeout)} waiting for {what}.", "Try again.")
        time.sleep(min(longest_pause, 0.05 + waited / 10))
