"""Ctrl-C and other stop signals: passing them on to worker threads, and putting them off during clean-up."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _ThreadState(threading.local):
    # Only a worker of `side_by_side` has this event, which is set when its work is to end.
    cancellation: threading.Event | None = None


_thread = _ThreadState()


def check_cancelled() -> None:
    """Give a worker of `side_by_side` its Ctrl-C, once. Signals themselves reach only the main thread."""
    if _thread.cancellation is not None and _thread.cancellation.is_set():
        _thread.cancellation = None
        raise KeyboardInterrupt


@contextmanager
def _handling_stop_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {}
    for number in STOP_SIGNALS:
        if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
            continue  # under nohup a hang-up must stay ignored
        previous[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, old_handler in previous.items():
            signal.signal(number, old_handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and a hang-up as Ctrl-C, so that clean-up runs for them too."""

    def interrupt(number: int, frame: object) -> None:
        raise KeyboardInterrupt

    with _handling_stop_signals(interrupt):
        yield


@contextmanager
def shielded() -> Iterator[None]:
    """Put interrupts off until the block ends: a second Ctrl-C must not leak an instance."""
    interrupted = False

    def remember(number: int, frame: object) -> None:
        nonlocal interrupted
        interrupted = True

    cancellation = _thread.cancellation
    _thread.cancellation = None
    try:
        with _handling_stop_signals(remember):
            yield
    finally:
        _thread.cancellation = cancellation
    if interrupted:
        raise KeyboardInterrupt


@contextmanager
def side_by_side(workers: int) -> Iterator[Callable[[Callable[[], T]], Future[T]]]:
    """Yield a function that starts work on one of `workers` threads.

    When the block ends, work that is still running is interrupted, and its clean-up is awaited.
    """
    cancellation = threading.Event()

    def become_worker() -> None:
        _thread.cancellation = cancellation

    pool = ThreadPoolExecutor(workers, initializer=become_worker)
    try:
        yield pool.submit
    finally:
        cancellation.set()
        with shielded():
            pool.shutdown(cancel_futures=True)
