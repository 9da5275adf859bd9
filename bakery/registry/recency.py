"""Telling whether what a prune has read is still recent, although the process may be paused at any moment."""

import signal
import statistics
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from bakery.core import times

# A reading is as old as it took when it ends, so in a large account a fixed limit could never be met.
_READINGS_OF_GRACE = 3
_SHORTEST_GRACE_SECONDS = 0.5


class Recency:
    """The age of the last reading. It goes by the wall clock, which unlike the monotonic one runs during a suspend."""

    def __init__(self) -> None:
        self._started: datetime | None = None
        self._grace = _SHORTEST_GRACE_SECONDS
        self._durations: deque[float] = deque(maxlen=5)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wrap a reading. Its own duration does not count as usual yet, since it may hold a pause."""
        if self._durations:
            self._grace = max(_SHORTEST_GRACE_SECONDS, _READINGS_OF_GRACE * statistics.median_low(self._durations))
        started = self._started = times.now()
        yield
        self._durations.append((times.now() - started).total_seconds())

    def is_recent(self) -> bool:
        return self._started is not None and 0 <= (times.now() - self._started).total_seconds() <= self._grace

    def expire(self) -> None:
        self._started = None

    @contextmanager
    def noticing_stops(self) -> Iterator[None]:
        """Let a reading expire when the process goes on after Ctrl-Z or SIGSTOP, however short that was."""
        if threading.current_thread() is not threading.main_thread():  # only that one can handle signals
            yield
            return
        previous = signal.signal(signal.SIGCONT, lambda number, frame: self.expire())
        try:
            yield
        finally:
            signal.signal(signal.SIGCONT, previous)
